"""Compiles src/backend. A build that is killed leaves no compiler running, and nothing that another would use."""

import importlib
import os
import shutil
import signal
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import IO

from foothill import _core
from foothill._install import layout, limits
from foothill._io.errors import BuildError
from foothill._io.units import size

_ROOMY_BYTES = 3 << 30  # as one file, it takes 2 GB
_WORK = "work"


def _tool(name: str, attribute: str) -> str:
    """The copy that came with foothill, or else the system's."""
    try:
        bundled = getattr(importlib.import_module(name), attribute)
    except (ImportError, AttributeError):
        bundled = None
    found = shutil.which(name, path=bundled) or shutil.which(name)
    if found is None:
        raise BuildError(f"building the npu device needs {name}; run `pip install {name}`")
    return found


def check_tools() -> tuple[str, str]:
    """Raises unless all that a build needs is here. Returns cmake and ninja."""
    if "CXX" not in os.environ and shutil.which("c++") is None:
        raise BuildError("building the npu device needs a C++20 compiler; install g++ 11 or newer")
    headers = sysconfig.get_path("include")
    if not Path(headers, "Python.h").exists():
        raise BuildError(f"building the npu device needs {headers}/Python.h; install python3-dev")
    return _tool("cmake", "CMAKE_BIN_DIR"), _tool("ninja", "BIN_DIR")


def is_short_of_memory() -> bool:
    return limits.memory_bytes() < _ROOMY_BYTES


def _succeeds(command: list[str], log: IO[str]) -> bool:
    from foothill._processes.child import signal_on_our_death

    ending = signal_on_our_death(signal.SIGTERM)  # on which ninja ends its compilers
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, preexec_fn=ending) as process:
        try:
            return process.wait() == 0
        finally:
            process.terminate()


def compile_to(module: Path, torch_root: Path, torch_version: str) -> None:
    """From scratch, since times of modification say nothing of copied sources. The caller locks the folder."""
    cmake, ninja = check_tools()
    is_thrifty = is_short_of_memory()
    definitions = {
        "CMAKE_MAKE_PROGRAM": ninja,
        "TORCH_ROOT": torch_root,
        "PYTHON_INCLUDE": sysconfig.get_path("include"),
        "FOOTHILL_LIBRARY": Path(_core.__file__).with_name("libfoothill.so"),
        "FOOTHILL_THRIFTY": is_thrifty,
    }
    source, log = os.path.join(layout.ROOT, "src", "backend"), module.with_name("build.log")
    for abandoned in module.parent.glob(f"{_WORK}*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=_WORK, dir=module.parent, ignore_cleanup_errors=True) as work:
        commands = [
            [cmake, "-G", "Ninja", "-S", source, "-B", work, *(f"-D{k}={v}" for k, v in definitions.items())],
            [ninja, "-C", work, "-j", str(1 if is_thrifty else limits.cores())],
        ]
        with log.open("w") as output:
            is_built = all(_succeeds(command, output) for command in commands)
        if not is_built and "Killed signal" in log.read_text(errors="replace"):
            limit = size(limits.memory_bytes())
            raise BuildError(
                f"the compiler was killed, perhaps for want of memory: it needs 1.5 GiB of the {limit} here"
            )
        if not is_built:
            raise BuildError(f"the npu device does not build against torch {torch_version}; see {log}")
        with Path(work, "_backend.so").open("rb") as built:
            os.fsync(built.fileno())
        os.replace(built.name, module)
    log.unlink()

"""Builds src/backend against the installed torch, once for each torch. It does not import torch."""

import functools
import hashlib
import importlib.metadata
import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from foothill import _core
from foothill._install import layout
from foothill._io.errors import BuildError

OLDEST_TORCH = (2, 9)
_BYTES_PER_JOB = 1500 << 20


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def torch_root() -> Path:
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        raise BuildError("torch is not installed; run `pip install torch`")
    return Path(spec.origin).parent


def torch_version() -> str:
    try:
        version = importlib.metadata.version("torch")
    except importlib.metadata.PackageNotFoundError:
        raise BuildError("torch is not installed; run `pip install torch`") from None
    if tuple(int(part) for part in version.split(".")[:2]) < OLDEST_TORCH:
        raise BuildError(f"the npu device needs torch 2.9 or newer, but this is torch {version}")
    return version


def _cache() -> Path:
    if chosen := os.environ.get("FOOTHILL_CACHE_DIR"):
        return Path(chosen).absolute()
    # Inside a virtual environment, the build goes when the environment does.
    if sys.prefix != sys.base_prefix and os.access(sys.prefix, os.W_OK):
        return Path(sys.prefix, "var", "foothill")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "foothill")


def folder() -> Path:
    torch = torch_root()
    release = (torch / "version.py").read_bytes()
    return _cache() / f"backend-{_digest(release, sys.implementation.cache_tag)}"


@functools.cache
def _fingerprint() -> str:
    """Of the backend's sources, and the headers that it shares with the core."""
    root = Path(layout.ROOT)
    sources = {*root.glob("src/backend/**/*.*"), *root.glob("src/**/*.h"), *root.glob("cmake/*")}
    digest = hashlib.sha256()
    for path in sorted(sources):
        digest.update(f"{path.relative_to(root)}\0".encode() + path.read_bytes())
    return digest.hexdigest()[:16]


def _module() -> Path:
    return folder() / f"_backend-{_fingerprint()}.so"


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
        raise BuildError("building the npu device needs a C++20 compiler; install g++ 12 or newer")
    headers = sysconfig.get_path("include")
    if not Path(headers, "Python.h").exists():
        raise BuildError(f"building the npu device needs {headers}/Python.h; install python3-dev")
    return _tool("cmake", "CMAKE_BIN_DIR"), _tool("ninja", "BIN_DIR")


def _compile(module: Path) -> None:
    """From scratch, since times of modification say nothing of sources that were copied or linked."""
    version = torch_version()
    cmake, ninja = check_tools()
    build = module.with_name("work")
    shutil.rmtree(build, ignore_errors=True)
    print(f"foothill: building the npu device for torch {version}, once; this takes a minute or two", file=sys.stderr)
    definitions = {
        "CMAKE_MAKE_PROGRAM": ninja,
        "TORCH_ROOT": torch_root(),
        "PYTHON_INCLUDE": sysconfig.get_path("include"),
        "FOOTHILL_LIBRARY": Path(_core.__file__).with_name("libfoothill.so"),
    }
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    jobs = max(1, min(len(os.sched_getaffinity(0)), memory // _BYTES_PER_JOB))
    source = os.path.join(layout.ROOT, "src", "backend")
    commands = [
        [cmake, "-G", "Ninja", "-S", source, "-B", str(build), *(f"-D{k}={v}" for k, v in definitions.items())],
        [cmake, "--build", str(build), "--parallel", str(jobs)],
    ]
    build.mkdir(exist_ok=True)
    log = build / "build.log"
    with log.open("w") as output:
        for command in commands:
            if subprocess.run(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output).returncode != 0:
                raise BuildError(f"the npu device does not build against torch {version}; see {log}")
    (build / "_backend.so").replace(module)
    shutil.rmtree(build, ignore_errors=True)


def is_built() -> bool:
    return os.path.exists(_module())


def last_failure() -> str | None:
    failed = _module().with_suffix(".failed")
    return f"{failed.read_text()} (`foothill run` tries again)" if os.path.exists(failed) else None


def obstacle() -> str | None:
    """What is known to stand in the way of a build, without trying one."""
    try:
        if is_built():
            return None
        torch_version()
        check_tools()
    except BuildError as error:
        return str(error)
    return last_failure()


def backend(retry: bool = False) -> Path:
    """The compiled module. A build that failed is tried again only on request, not at every import."""
    build, module = folder(), _module()
    failed = module.with_suffix(".failed")
    if is_built():
        return module
    from filelock import FileLock

    try:
        build.mkdir(parents=True, exist_ok=True)
        with FileLock(build / "lock"):
            if not retry and (failure := last_failure()):
                raise BuildError(failure)
            if not is_built():
                try:
                    _compile(module)
                except BuildError as error:
                    failed.write_text(str(error))
                    raise
                failed.unlink(missing_ok=True)
    except OSError as error:
        raise BuildError(f"cannot build the npu device in {build}: {error.strerror}; set FOOTHILL_CACHE_DIR") from None
    return module


if __name__ == "__main__":
    try:
        print(backend(retry=True))
    except BuildError as problem:
        sys.exit(f"foothill: {problem}")

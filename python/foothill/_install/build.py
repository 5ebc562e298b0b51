"""The device that is built for the installed torch, in a cache that is keyed by content. It does not import torch."""

import functools
import hashlib
import importlib.metadata
import importlib.util
import os
import platform
import sys
from pathlib import Path

from foothill._install import compiler, layout
from foothill._io import progress, terminal, writing
from foothill._io.errors import BuildError

OLDEST_TORCH = (2, 9)
_KEPT_BUILDS = 4  # for one torch: environments with other releases of foothill may share the cache
_NO_TORCH = "the npu device needs torch, which is not installed; run `pip install torch`"


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def torch_root() -> Path:
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        raise BuildError(_NO_TORCH)
    return Path(spec.origin).parent


def torch_version() -> str:
    try:
        version = importlib.metadata.version("torch")
    except importlib.metadata.PackageNotFoundError:
        raise BuildError(_NO_TORCH) from None
    if tuple(int(part) for part in version.split(".")[:2]) < OLDEST_TORCH:
        raise BuildError(f"the npu device needs torch 2.9 or newer, but this is torch {version}")
    return version


def cache_folder() -> Path:
    if chosen := os.environ.get("FOOTHILL_CACHE_DIR"):
        return Path(chosen).absolute()
    # Inside a virtual environment, the build goes when the environment does.
    if sys.prefix != sys.base_prefix and os.access(sys.prefix, os.W_OK):
        return Path(sys.prefix, "var", "foothill")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "foothill")


def folder() -> Path:
    torch = torch_root()
    release = (torch / "version.py").read_bytes()
    return cache_folder() / f"backend-{_digest(release, sys.implementation.cache_tag, platform.machine())}"


@functools.cache
def _fingerprint() -> str:
    """Of the backend's sources, and the headers that it shares with the core."""
    root = Path(layout.ROOT)
    unshared = {path for layer in ("advice", "llm", "serving") for path in root.glob(f"src/{layer}/*.h")}
    sources = {*root.glob("src/backend/**/*.*"), *root.glob("src/**/*.h"), *root.glob("cmake/*")} - unshared
    digest = hashlib.sha256()
    for path in sorted(sources):
        digest.update(f"{path.relative_to(root)}\0".encode() + path.read_bytes())
    return digest.hexdigest()[:16]


def _module() -> Path:
    return folder() / f"_backend-{_fingerprint()}.so"


def is_built() -> bool:
    return os.path.exists(_module())


def last_failure() -> str | None:
    failed = _module().with_suffix(".failed")
    return f"{failed.read_text()} (`foothill run` tries again)" if os.path.exists(failed) else None


def _unusable(reason: object) -> BuildError:
    return BuildError(f"cannot build the npu device in {folder()}: {reason}; set FOOTHILL_CACHE_DIR")


def check_buildable() -> None:
    """Raises if a build is sure to fail. It writes nothing."""
    torch_version()
    compiler.check_tools()
    if reason := writing.why_unwritable(folder()):
        raise _unusable(reason)


def obstacle() -> str | None:
    """What is known to stand in the way of a build, without trying one."""
    try:
        if is_built():
            return None
        check_buildable()
    except BuildError as error:
        return str(error)
    return last_failure()


def _build(module: Path, failed: Path) -> None:
    version = torch_version()
    compiler.check_tools()
    duration = "a few minutes with so little memory" if compiler.is_short_of_memory() else "about a minute"
    terminal.tell(f"building the npu device for torch {version}, once; this takes {duration}")
    try:
        with progress.shown("building the npu device"):
            compiler.compile_to(module, torch_root(), version)
    except BuildError as error:
        failed.write_text(str(error))
        raise
    failed.unlink(missing_ok=True)
    for stale in sorted(module.parent.glob("_backend-*"), key=os.path.getmtime)[:-_KEPT_BUILDS]:
        if stale != module:
            stale.unlink()


def backend(retry: bool = False) -> Path:
    """The compiled module. A build that failed is tried again only on request, not at every import."""
    module = _module()
    if is_built():
        return module
    from filelock import FileLock, Timeout

    try:
        module.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(module.with_name("lock"))
        try:
            held = lock.acquire(timeout=0)
        except Timeout:
            with progress.shown("waiting for another process, which is building the npu device"):
                held = lock.acquire()
        with held:
            if not retry and (failure := last_failure()):
                raise BuildError(failure)
            if not is_built():
                _build(module, module.with_suffix(".failed"))
    except OSError as error:
        raise _unusable(error.strerror) from None
    return module

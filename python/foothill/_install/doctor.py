"""`foothill doctor`: whether this installation can work, and what stands in its way."""

import importlib.metadata
import os
import platform
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import Literal

from foothill import _core
from foothill._install import allocator, build, decision, environment, layout
from foothill._io.errors import BuildError, InputError
from foothill._io.reading import Json
from foothill._io.units import size

FORMAT = 1

_PATIENCE_SECONDS = 120
_USE_THE_DEVICE = "import torch_npu, torch; assert (torch.ones(2, device='npu') + 1).sum().item() == 4"

_Finding = tuple[Literal["ok", "warning", "problem"], str]  # a problem stops `foothill run`


def _failure_of(source: str, **variables: str) -> str | None:
    """The error with which a fresh interpreter fails to run it: of a chain, the first cause."""
    try:
        done = subprocess.run(
            [sys.executable, "-c", source],
            env={**os.environ, **variables},
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_PATIENCE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return f"no answer within {_PATIENCE_SECONDS} s"
    errors = (line for line in done.stderr.splitlines() if line.partition(":")[0].endswith(("Error", "Exception")))
    return next(errors, f"exit status {done.returncode}") if done.returncode else None


def _torch() -> _Finding:
    return "ok", f"{build.torch_version()} in {build.torch_root()}"


def _device(load: bool) -> _Finding:
    if not build.is_built():
        build.check_buildable()
        if failure := build.last_failure():
            return "problem", failure
        return "ok", "not yet built for this torch; `foothill setup` or its first use does that, in about a minute"
    if load and (failure := _failure_of(_USE_THE_DEVICE, **{decision.VARIABLE: decision.FORCE})):
        return "problem", f"built in {build.folder()}, but it does not work: {failure}"
    return "ok", f"{'works; ' * load}built in {build.folder()}"


def _vector_path() -> _Finding:
    try:
        chosen, available = _core.instruction_set(), _core.instruction_sets()
    except ValueError as error:
        return "problem", str(error)
    if chosen != available[0]:
        return "warning", f"{chosen}, as FOOTHILL_ISA asks; {available[0]} would be quicker"
    return "ok", f"{chosen}; this CPU can run {', '.join(available)}"


def _chip() -> _Finding:
    settings = environment.machine_settings()
    allocator.options()
    count = len(_core.visible_devices(settings.devices))
    text = f"{count} x {settings.chip.name}, {size(settings.chip.memory_bytes)} each"
    return ("ok", text) if count else ("problem", "ASCEND_RT_VISIBLE_DEVICES leaves no device")


def _switch_state() -> _Finding:
    if not decision.is_installed():
        return "problem", "foothill.pth was not run as Python started; install foothill with pip, not by PYTHONPATH"
    if reason := decision.why_no_device():
        return "ok", f"off, since {reason}; `foothill run` and `pytest --foothill` turn it on"
    if not os.environ.get(decision.VARIABLE):
        return "ok", "on: a program sees an npu once it, or a library, imports torch_npu; FOOTHILL=0 turns that off"
    if os.environ.get("TORCH_DEVICE_BACKEND_AUTOLOAD", "1") != "1":
        return "warning", "on, but with TORCH_DEVICE_BACKEND_AUTOLOAD off a program must import torch_npu itself"
    return "ok", "on: every program that imports torch sees an npu, as FOOTHILL asks"


def _vendor_packages() -> list[Json]:
    found = []
    for name in decision.VENDOR_NAMES:
        if spec := decision.installed(name):
            version = next((each.version for each in decision.installed_distributions(name)), None)
            found.append({"name": name, "version": version, "path": os.path.dirname(spec.origin or "")})
    return found


def _clashes(packages: list[Json], load: bool) -> Iterator[_Finding]:
    for package in packages:
        name = " ".join(filter(None, (package["name"], package["version"])))
        yield "warning", f"{name} is in {package['path']}; foothill's own stands in only under `foothill run`"
    rivals = decision.rivals()
    for name in sorted(rivals - {package["name"] for package in packages}):
        yield "warning", f"{name} also loads with torch, which has room for one outside device"
    if rivals and load and (failure := _failure_of("import torch", **{decision.VARIABLE: "0"})):
        yield (
            "warning",
            f"outside `foothill run`, `import torch` fails: {failure}; uninstall what causes it",
        )
    if not packages and not rivals:
        yield "ok", "none installed, so nothing clashes"


def _tried(check: Callable[[], _Finding]) -> _Finding:
    try:
        return check()
    except (InputError, BuildError) as error:
        return "problem", str(error)


def doctor(*, load: bool = True) -> Json:
    """Checks the installation. It builds nothing; with `load`, a fresh interpreter tries what is built."""
    torch, packages = _tried(_torch), _vendor_packages()
    findings: list[tuple[str, _Finding]] = [
        ("foothill", ("ok", f"{importlib.metadata.version('foothill')} in {layout.PACKAGE}")),
        ("python", ("ok", f"{platform.python_version()} at {sys.executable}")),
        ("torch", torch),
        *([("npu device", _tried(lambda: _device(load)))] if torch[0] == "ok" else []),
        ("vector path", _vector_path()),
        ("chip", _tried(_chip)),
        ("switch", _switch_state()),
        *(("vendor packages", finding) for finding in _clashes(packages, load)),
    ]
    return {
        "format": FORMAT,
        "kind": "doctor",
        "healthy": all(status != "problem" for _, (status, _) in findings),
        "switch_on": decision.why_no_device() is None,
        "vendor_packages": packages,
        "checks": [{"name": name, "status": status, "text": text} for name, (status, text) in findings],
    }


def summary(report: Json) -> str:
    lines = [f"{check['status']:<9}{check['name']:<17}{check['text']}" for check in report["checks"]]
    return "\n".join([*lines, "", "`foothill run` is ready." if report["healthy"] else "Mend each problem above."])

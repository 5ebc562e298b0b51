"""Whether the npu device is on in this process.

Every interpreter imports this as it starts, so it imports next to nothing. PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import os
import sys
import time

from foothill._install import layout

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from importlib.metadata import Distribution

VARIABLE = "FOOTHILL"
CLOCK = "_FOOTHILL_CLOCK"  # the name of the run's predicted clock
FORCE = "force"  # what `foothill run` and `pytest --foothill` set: on, even over the vendor's own packages

STARTED = time.monotonic_ns()

NEED_THE_DEVICE = ("torch_npu", "torchair", "pypto", "mindiesd")
NEED_NO_DEVICE = ("tensor_cast", "ms_serviceparam_optimizer", "serving_cast")
VENDOR_NAMES = NEED_THE_DEVICE + NEED_NO_DEVICE
_ACCELERATOR_FILES = (
    "/dev/davinci_manager",  # Ascend
    "/dev/nvidiactl",
    "/dev/dxg",  # any GPU under WSL
    "/dev/kfd",  # AMD
    "/dev/accel0",  # TPU
    "/dev/hl0",  # Gaudi
    "/dev/neuron0",
)

_settled: bool | None = None  # once the device has been asked for
_has_joined = False
loads_with_torch = False  # and so before the program has seeded anything or run a backward pass


class OwnFinder:
    """What tells foothill's entry in sys.meta_path from the others."""


def installed(name: str) -> ModuleSpec | None:
    """The package that an import would find without foothill."""
    for finder in sys.meta_path:
        find = None if isinstance(finder, OwnFinder) else getattr(finder, "find_spec", None)
        spec: ModuleSpec | None = find(name, None) if find else None
        if spec is not None and spec.origin is not None:  # a bare folder of that name is no package
            return spec
    return None


def installed_distributions(name: str) -> list[Distribution]:
    """Likewise for package metadata."""
    from importlib.metadata import PathDistribution, distributions

    return [found for found in distributions(name=name) if isinstance(found, PathDistribution)]


def _has_accelerator() -> bool:
    if any(map(os.path.exists, _ACCELERATOR_FILES)):
        return True
    # Nearly every laptop has this file, so it counts only with a torch that can use it.
    torch = installed("torch") if os.path.exists("/dev/dri") else None
    return torch is not None and os.path.exists(
        os.path.join(os.path.dirname(torch.origin or ""), "lib/libtorch_xpu.so")
    )


def setting() -> str:
    value = os.environ.get(VARIABLE, "").strip().lower()
    return {"false": "0", "off": "0", "no": "0", "true": "1", "on": "1", "yes": "1"}.get(value, value)


def why_off() -> str | None:
    asked = setting()
    if asked in ("0", FORCE):
        return None if asked == FORCE else f"{VARIABLE} is 0"
    if asked != "1" and _has_accelerator():
        return "this machine has an accelerator"
    return "the vendor's torch_npu is installed" if installed("torch_npu") else None


def rivals() -> set[str]:
    """The other packages that torch loads by itself. It has one slot for a device from outside."""
    from importlib.metadata import entry_points

    return {entry.name for entry in entry_points(group="torch.backends")} - {"foothill"}


def is_asked_for() -> bool:
    return setting() in ("1", FORCE)


def why_no_device() -> str | None:
    """Why `import torch_npu` would not load the device. It is too slow to ask at every start-up."""
    if (reason := why_off()) or is_asked_for():
        return reason
    return "another PyTorch backend is installed" if rivals() else None


def _can_be_built() -> bool:
    """Libraries import torch_npu wherever they find it, and a CPU program must not fail for that."""
    from foothill._install import build

    if reason := build.obstacle():
        print(f"foothill: there is no npu device: {reason}", file=sys.stderr)
    return reason is None


def is_on() -> bool:
    global _settled
    join_run()
    if _settled is None and why_no_device() is None:
        _settled = is_asked_for() or _can_be_built()
    return bool(_settled)


def settle(on: bool | None) -> None:
    """None has it decided again."""
    global _settled
    _settled = on


def join_run() -> None:
    """A process that was given an environment of its own gets the run's variables from the run itself."""
    global _has_joined
    from foothill._processes.recording import RECORDING

    if _has_joined or RECORDING in os.environ:
        return
    _has_joined = True
    from foothill._processes import lineage

    if origin := lineage.inherited():
        import contextlib
        import json

        path = "/proc/{}/fd/{}".format(*origin)
        with contextlib.suppress(OSError):  # the run has ended, or the tag is not a run's
            if os.path.basename(os.readlink(path)) == "variables":
                with open(path) as file:
                    os.environ.update(json.load(file) | dict(os.environ))


def leave_run() -> None:
    global _has_joined
    from foothill._processes.recording import RECORDING

    _has_joined = True
    os.environ.pop(RECORDING, None)


def offer_programs(on: bool = True) -> None:
    """Puts npu-smi on PATH for this process and its children, or takes it off."""
    before = os.environ.get("PATH", os.defpath)
    folders = [folder for folder in before.split(os.pathsep) if folder != layout.PROGRAMS]
    if on:
        folders.insert(0 if setting() == FORCE else len(folders), layout.PROGRAMS)
        os.environ["_FOOTHILL_PYTHON"] = sys.executable
    if os.pathsep.join(folders) != before:
        os.environ["PATH"] = os.pathsep.join(folders)


def is_installed() -> bool:
    return any(isinstance(finder, OwnFinder) for finder in sys.meta_path)


def report_failure(error: BaseException) -> None:
    """The program may well go on without the device, and must not pass for checked."""
    from foothill._processes.recording import Recording

    if request := Recording.requested():
        request.report_failure(error)

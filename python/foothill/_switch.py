"""The one switch that turns on the npu device and the vendor's import names.

foothill.pth calls install() as any interpreter starts, so this module imports next to nothing.
PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import os
import sys
import time

from foothill import _layout

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from importlib.metadata import Distribution, DistributionFinder
    from types import ModuleType

VARIABLE = "FOOTHILL"
FORCE = "force"  # what `foothill run` and `pytest --foothill` set: on, even over the vendor's own packages

STARTED = time.monotonic_ns()

_NEED_THE_DEVICE = ("torch_npu", "torchair", "pypto", "mindiesd")
_NEED_NO_DEVICE = ("tensor_cast", "ms_serviceparam_optimizer")
VENDOR_NAMES = _NEED_THE_DEVICE + _NEED_NO_DEVICE
_TEST_HARNESS = "torch.testing._internal.common_utils"  # settles as it is imported which devices there are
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


def installed(name: str) -> ModuleSpec | None:
    """The package that an import would find without foothill."""
    for finder in sys.meta_path:
        find = None if isinstance(finder, _VendorNames) else getattr(finder, "find_spec", None)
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


def _setting() -> str:
    value = os.environ.get(VARIABLE, "").strip().lower()
    return {"false": "0", "off": "0", "no": "0", "true": "1", "on": "1", "yes": "1"}.get(value, value)


def _why_off() -> str | None:
    setting = _setting()
    if setting in ("0", FORCE):
        return None if setting == FORCE else f"{VARIABLE} is 0"
    if setting != "1" and _has_accelerator():
        return "this machine has an accelerator"
    return "the vendor's torch_npu is installed" if installed("torch_npu") else None


def rivals() -> set[str]:
    """The other packages that torch loads by itself. It has one slot for a device from outside."""
    from importlib.metadata import entry_points

    return {entry.name for entry in entry_points(group="torch.backends")} - {"foothill"}


def _is_asked_for() -> bool:
    return _setting() in ("1", FORCE)


def why_no_device() -> str | None:
    """Why `import torch_npu` would not load the device. It is too slow to ask at every start-up."""
    if (reason := _why_off()) or _is_asked_for():
        return reason
    return "another PyTorch backend is installed" if rivals() else None


def _can_be_built() -> bool:
    """Libraries import torch_npu wherever they find it, and a CPU program must not fail for that."""
    from foothill import _build

    if reason := _build.obstacle():
        print(f"foothill: there is no npu device: {reason}", file=sys.stderr)
    return reason is None


def is_on() -> bool:
    global _settled
    _join_run()
    if _settled is None and why_no_device() is None:
        _settled = _is_asked_for() or _can_be_built()
    return bool(_settled)


def _join_run() -> None:
    """A process that was given an environment of its own gets the run's variables from the run itself."""
    global _has_joined
    if _has_joined or _layout.RECORDING in os.environ:
        return
    _has_joined = True
    from foothill import _lineage

    if origin := _lineage.inherited():
        import contextlib
        import json

        path = "/proc/{}/fd/{}".format(*origin)
        with contextlib.suppress(OSError):  # the run has ended, or the tag is not a run's
            if os.path.basename(os.readlink(path)) == "variables":
                with open(path) as file:
                    os.environ.update(json.load(file) | dict(os.environ))


def leave_run() -> None:
    global _has_joined
    _has_joined = True
    os.environ.pop(_layout.RECORDING, None)


def _load_if_bound_to() -> None:
    """The vendor's tests import torch_npu after PyTorch's harness, and would all be skipped."""
    from foothill import _lookahead

    if _lookahead.packages().intersection(_NEED_THE_DEVICE) and is_on():
        load()


class _VendorNames:
    """Serves the vendor's import names and package metadata, so that the wheel owns none of its files."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == _TEST_HARNESS and "torch_npu" not in sys.modules:
            _load_if_bound_to()
        served = name in _NEED_NO_DEVICE or (name in _NEED_THE_DEVICE and is_on())
        if not served or (_setting() != FORCE and installed(name)):
            return None
        from importlib.machinery import PathFinder

        return PathFinder.find_spec(name, [_layout.COMPAT])

    def find_distributions(self, context: DistributionFinder.Context | None = None) -> list[Distribution]:
        # Only when asked by name: in a listing, pip would take it for an installed package.
        if (getattr(context, "name", None) or "").lower().replace("-", "_") != "torch_npu" or not is_on():
            return []
        from foothill._metadata import TorchNpu

        return [TorchNpu()]


def offer_programs(on: bool = True) -> None:
    """Puts npu-smi on PATH for this process and its children, or takes it off."""
    before = os.environ.get("PATH", os.defpath)
    folders = [folder for folder in before.split(os.pathsep) if folder != _layout.PROGRAMS]
    if on:
        folders.insert(0 if _setting() == FORCE else len(folders), _layout.PROGRAMS)
        os.environ["_FOOTHILL_PYTHON"] = sys.executable
    if os.pathsep.join(folders) != before:
        os.environ["PATH"] = os.pathsep.join(folders)


def is_installed() -> bool:
    return any(isinstance(finder, _VendorNames) for finder in sys.meta_path)


def install() -> None:
    if not is_installed():
        sys.meta_path.insert(0, _VendorNames())
    if _setting():
        offer_programs(_is_asked_for() and _why_off() is None)


def force() -> None:
    """Turns the switch on in a process that is already running, and in its children."""
    global _settled
    os.environ[VARIABLE] = FORCE
    _settled = None
    install()


def load() -> None:
    """Loads the device as a program would."""
    if not is_on():
        raise ImportError(f"the npu device is off; `foothill doctor` says why, and {VARIABLE}={FORCE} turns it on")
    __import__("torch_npu")


def report_failure(error: BaseException) -> None:
    """The program may well go on without the device, and must not pass for checked."""
    from foothill._recording import Recording

    if request := Recording.requested():
        request.report_failure(error)


def autoload() -> None:
    """What `import torch` calls. It loads the device only if that was asked for, and never fails."""
    global _settled, loads_with_torch
    _join_run()
    if not (_is_asked_for() and is_on()):
        return
    loads_with_torch = True
    try:
        install()
        load()
    except Exception as error:
        _settled = False
        offer_programs(False)
        report_failure(error)
        print(f"foothill: going on without the npu device: {error}", file=sys.stderr)

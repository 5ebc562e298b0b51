"""The one switch that turns on the npu device and the vendor's import names.

foothill.pth calls install() as any interpreter starts, so this module imports next to nothing.
PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import os
import sys

from foothill import _layout

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from importlib.metadata import Distribution, DistributionFinder
    from types import ModuleType

VARIABLE = "FOOTHILL"
FORCE = "force"  # what `foothill run` and `pytest --foothill` set: on, even over the vendor's own packages

_NEED_THE_DEVICE = ("torch_npu", "torchair", "pypto", "mindiesd")
_NEED_NO_DEVICE = ("tensor_cast", "ms_serviceparam_optimizer")
VENDOR_NAMES = _NEED_THE_DEVICE + _NEED_NO_DEVICE
_ACCELERATOR_FILES = (
    "/dev/davinci_manager",  # Ascend
    "/dev/nvidiactl",
    "/dev/dxg",  # any GPU under WSL
    "/dev/kfd",  # AMD
    "/dev/accel0",  # TPU
    "/dev/hl0",  # Gaudi
    "/dev/neuron0",
)

_settled: bool | None = None  # once torch has loaded the device, or not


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


def is_on() -> bool:
    return _why_off() is None if _settled is None else _settled


def rivals() -> set[str]:
    """The other packages that torch loads by itself. It has one slot for a device from outside."""
    from importlib.metadata import entry_points

    return {entry.name for entry in entry_points(group="torch.backends")} - {"foothill"}


def why_no_device() -> str | None:
    """Why `import torch` would not load the device. It is too slow to ask at every start-up."""
    if (reason := _why_off()) or _setting() in ("1", FORCE):
        return reason
    return "another PyTorch backend is installed" if rivals() else None


def settle(on: bool) -> None:
    global _settled
    _settled = on


class _VendorNames:
    """Serves the vendor's import names and package metadata, so that the wheel owns none of its files."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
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


def _offer_programs() -> None:
    """Puts npu-smi on PATH, for this process and its children, exactly while the switch is on."""
    before = os.environ.get("PATH", os.defpath)
    folders = [folder for folder in before.split(os.pathsep) if folder != _layout.PROGRAMS]
    if is_on():
        folders.insert(0 if _setting() == FORCE else len(folders), _layout.PROGRAMS)
        os.environ["_FOOTHILL_PYTHON"] = sys.executable
    if os.pathsep.join(folders) != before:
        os.environ["PATH"] = os.pathsep.join(folders)


def is_installed() -> bool:
    return any(isinstance(finder, _VendorNames) for finder in sys.meta_path)


def install() -> None:
    if not is_installed():
        sys.meta_path.insert(0, _VendorNames())
    _offer_programs()


def force() -> None:
    """Turns the switch on in a process that is already running, and in its children."""
    global _settled
    os.environ[VARIABLE] = FORCE
    _settled = None
    install()


def autoload() -> None:
    """What `import torch` calls. It never fails: without the device, torch is as it was."""
    settle(why_no_device() is None)
    if _settled:
        try:
            install()
            __import__("torch_npu")
        except Exception as error:
            settle(False)
            print(f"foothill: going on without the npu device: {error}", file=sys.stderr)
    _offer_programs()

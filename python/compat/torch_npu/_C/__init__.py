"""The names of the vendor's extension module that programs touch."""

from foothill import _device
from torch_npu._C import _distributed_c10d

__all__ = ["_NPUTaskGroupHandle", "_distributed_c10d"]


class _NPUTaskGroupHandle:
    """Named in type annotations. Updating the tasks of a captured graph is not supported, so none is ever made."""


def _npu_getDeviceCount() -> int:
    return _device.machine.settings.devices


def _npu_get_soc_version() -> int:
    return _device.machine.settings.chip.soc_version

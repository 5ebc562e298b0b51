"""The names of the vendor's extension module that programs touch."""

import dataclasses

import torch

from foothill import _device
from torch_npu._C import _distributed_c10d

__all__ = ["_NPUTaskGroupHandle", "_distributed_c10d"]


@dataclasses.dataclass(frozen=True)
class _NPUTaskGroupHandle:
    group: object


def _weak_ref_tensor(tensor: torch.Tensor) -> torch.Tensor:
    """The same memory, without keeping it allocated."""
    storage = tensor.untyped_storage()
    shared = torch._C._construct_storage_from_data_pointer(storage.data_ptr(), tensor.device, storage.nbytes())
    return tensor.new_empty(0).set_(shared, tensor.storage_offset(), tensor.shape, tensor.stride())


def _npu_getDeviceCount() -> int:
    return int(_device.backend.device_count())


def _npu_get_soc_version() -> int:
    return _device.machine.settings.chip.soc_version

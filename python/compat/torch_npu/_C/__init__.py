"""The names of the vendor's extension module that programs touch."""

import dataclasses

import torch

from foothill import _device
from torch_npu._C import _distributed_c10d

__all__ = ["_NPUTaskGroupHandle", "_distributed_c10d"]

_options = {"jitCompile": "disable"}
_switches: dict[str, tuple[object, str]] = {}  # options that are an object's attribute too


def _npu_setOption(option: dict[str, str]) -> None:
    _options.update(option)
    for name in option.keys() & _switches:
        setattr(*_switches[name], option[name] == "enable")


def _npu_getOption(name: str) -> bytes | None:
    if name in _switches:
        return b"enable" if getattr(*_switches[name]) else b"disable"
    return _options[name].encode() if name in _options else None


@dataclasses.dataclass(frozen=True)
class _NPUTaskGroupHandle:
    group: object


def _weak_ref_tensor(tensor: torch.Tensor) -> torch.Tensor:
    """The same memory, without keeping it allocated."""
    storage = tensor.untyped_storage()
    shared = torch._C._construct_storage_from_data_pointer(storage.data_ptr(), tensor.device, storage.nbytes())
    return tensor.new_empty(0).set_(shared, tensor.storage_offset(), tensor.shape, tensor.stride())


def _npu_getCurrentRawStream(device: int) -> int:
    return int(_device.backend.stream_handle(torch.accelerator.current_stream(device)))


_npu_getCurrentRawStreamNoWait = _npu_getCurrentRawStream


def _npu_getDeviceCount() -> int:
    return int(_device.backend.device_count())


def _npu_get_soc_version() -> int:
    return _device.machine.settings.chip.soc_version

"""NPU tensors between processes. The device shares their memory; here the receiver gets a copy."""

import warnings
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch.multiprocessing import reductions

_reduce_others: Any = reductions.reduce_tensor


def rebuild_npu_tensor(
    tensor_cls: type,
    tensor_size: torch.Size,
    tensor_stride: tuple[int, ...],
    tensor_offset: int,
    storage_cls: type,
    dtype: torch.dtype,
    storage_device: int,
    storage_handle: bytes,
    storage_size_bytes: int,
    storage_offset_bytes: int,
    requires_grad: bool,
    ref_counter_handle: None,
    ref_counter_offset: int,
    event_handle: None,
    event_sync_required: bool,
) -> torch.Tensor:
    """Programs change these arguments by position, above all the device. The handle holds the bytes themselves."""
    on_host = (
        torch.frombuffer(bytearray(storage_handle), dtype=dtype) if storage_handle else torch.empty(0, dtype=dtype)
    )
    tensor = on_host.to(f"npu:{storage_device}").as_strided(tensor_size, tensor_stride, tensor_offset).detach()
    is_parameter = tensor_cls is torch.nn.Parameter
    return torch.nn.Parameter(tensor, requires_grad) if is_parameter else tensor.requires_grad_(requires_grad)


def _reduce_tensor(tensor: torch.Tensor) -> Any:
    if tensor.device.type != "npu" or (tensor.requires_grad and not tensor.is_leaf):  # PyTorch refuses the latter
        return _reduce_others(tensor)
    warnings.warn(
        "foothill sends a copy of an NPU tensor to another process, so neither sees the other's later writes.",
        stacklevel=1,
    )
    sent = tensor.detach().cpu().contiguous()
    handle = sent.flatten().view(torch.uint8).numpy().tobytes()
    layout = type(tensor), sent.size(), sent.stride(), 0, torch.TypedStorage, tensor.dtype
    return rebuild_npu_tensor, (
        *layout,
        tensor.device.index,
        handle,
        len(handle),
        0,
        tensor.requires_grad,
        None,
        0,
        None,
        False,
    )


vars(reductions)["reduce_tensor"] = _reduce_tensor
for _kind in (torch.Tensor, torch.nn.Parameter):
    ForkingPickler.register(_kind, _reduce_tensor)

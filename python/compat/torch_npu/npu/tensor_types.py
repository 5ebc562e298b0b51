"""The legacy tensor and storage types, such as torch.npu.FloatTensor."""

from typing import Any

import torch

_NAMES = "BFloat16 Bool Byte Char Double Float Half Int Long Short"


class _TensorType(type):
    dtype: torch.dtype
    layout = torch.strided
    is_npu, is_cuda, is_sparse = True, False, False

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, torch.Tensor) and value.device.type == "npu" and value.dtype == cls.dtype

    def __call__(cls, *args: Any, device: torch.device | str | int = "npu") -> torch.Tensor:
        place = torch.device("npu", device) if isinstance(device, int) else device
        if args and torch.is_storage(args[0]):
            return torch.empty(0, dtype=cls.dtype, device=args[0].device).set_(args[0])
        if args and (isinstance(args[0], torch.Size) or all(isinstance(size, int) for size in args)):
            return torch.empty(*args, dtype=cls.dtype, device=place)
        return torch.as_tensor(args[0] if args else [], dtype=cls.dtype, device=place)


def _types_of(name: str) -> dict[str, type]:
    dtype = getattr(torch, f"{name}Tensor").dtype
    # PyTorch takes a storage's device from the module of its class, and Tensor.type() goes by the class's full name.
    members = {"__module__": "torch_npu.npu", "dtype": dtype, "_dtype": dtype}
    storage = type(f"{name}Storage", (torch.storage._LegacyStorage,), members)
    torch._storage_classes.add(storage)
    return {f"{name}Tensor": _TensorType(f"torch.npu.{name}Tensor", (), {"dtype": dtype}), f"{name}Storage": storage}


TYPES = {key: kind for name in _NAMES.split() for key, kind in _types_of(name).items()}
globals().update(TYPES)

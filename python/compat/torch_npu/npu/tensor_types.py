"""The legacy tensor types, such as torch.npu.FloatTensor."""

from typing import Any

import torch

__all__ = [
    "BFloat16Tensor",
    "BoolTensor",
    "ByteTensor",
    "CharTensor",
    "DoubleTensor",
    "FloatTensor",
    "HalfTensor",
    "IntTensor",
    "LongTensor",
    "ShortTensor",
]


class _TensorType(type):
    dtype: torch.dtype

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, torch.Tensor) and value.device.type == "npu" and value.dtype == cls.dtype

    def __call__(cls, *args: Any, device: torch.device | str | int = "npu") -> torch.Tensor:
        place = torch.device("npu", device) if isinstance(device, int) else device
        if args and (isinstance(args[0], torch.Size) or all(isinstance(size, int) for size in args)):
            return torch.empty(*args, dtype=cls.dtype, device=place)
        return torch.as_tensor(args[0] if args else [], dtype=cls.dtype, device=place)


def _make(name: str) -> _TensorType:
    # Tensor.type() goes by the full name of the class.
    return _TensorType(f"torch.npu.{name}Tensor", (), {"dtype": getattr(torch, f"{name}Tensor").dtype})


BFloat16Tensor = _make("BFloat16")
BoolTensor = _make("Bool")
ByteTensor = _make("Byte")
CharTensor = _make("Char")
DoubleTensor = _make("Double")
FloatTensor = _make("Float")
HalfTensor = _make("Half")
IntTensor = _make("Int")
LongTensor = _make("Long")
ShortTensor = _make("Short")

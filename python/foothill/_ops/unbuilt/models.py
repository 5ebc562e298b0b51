"""What the shape rules share.

A rule is given a call, whose attributes are the arguments. It returns models: tensors with the shapes and dtypes of the
results, which may be arguments or views of them.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from foothill._ops import dtypes, kernels

Rule = Callable[[Any], Any]

_STORED_AS = {"qint8": torch.int8, "quint8": torch.uint8, "hifloat8": torch.uint8}


def first(call: Any) -> Any:
    return next(iter(vars(call).values()))


def like(x: Tensor, dtype: torch.dtype | None, *shape: int) -> Tensor:
    """With the dtype or the shape of x, where none is given."""
    return x.new_empty(shape or x.shape, dtype=dtype)


def floats(x: Tensor, *shape: int) -> Tensor:
    return x.new_empty(shape, dtype=torch.float32)


def statistic(x: Tensor, gamma: Tensor) -> Tensor:
    return floats(x, *x.shape[: -gamma.dim()], *[1] * gamma.dim())


def quantised(x: Tensor, dtype: torch.dtype | int | None) -> Tensor:
    name = dtypes.NAMES[dtype] if isinstance(dtype, int) else str(dtype or torch.int8).removeprefix("torch.")
    if name in ("quint4x2", "int4"):
        return like(x, torch.int32, *x.shape[:-1], x.shape[-1] // 8)
    return like(x, _STORED_AS.get(name) or getattr(torch, name))


def unpacked(x: Tensor) -> Tensor:
    """In a dtype that every kernel takes. An int32 holds eight values."""
    return like(x, torch.bfloat16, *x.shape[:-1], x.shape[-1] * (8 if x.dtype == torch.int32 else 1))


def product(left: Tensor, right: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    return like(kernels.matmul(unpacked(left), unpacked(right), None, torch.bfloat16), dtype or left.dtype)

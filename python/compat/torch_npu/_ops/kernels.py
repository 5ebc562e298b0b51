"""foothill's kernels, or where tensors have no values, just the shapes of their results."""

from typing import Any

import torch
from torch import Tensor

from torch_npu._ops.registry import has_values, require

native: Any = torch.ops.foothill

FLOATS = (torch.float16, torch.bfloat16, torch.float32)


def matmul(left: Tensor, right: Tensor, bias: Tensor | None, dtype: torch.dtype) -> Tensor:
    """Batch dimensions broadcast."""
    require(
        min(left.dim(), right.dim()) >= 2 and left.shape[-1] == right.shape[-2],
        "shapes {} and {} cannot be multiplied",
        left.shape,
        right.shape,
    )
    batch = torch.broadcast_shapes(left.shape[:-2], right.shape[:-2]) if right.dim() > 2 else left.shape[:-2]
    shape = (*batch, left.shape[-2], right.shape[-1])
    if not has_values(left):
        return left.new_empty(shape, dtype=dtype)
    if right.dim() == 2:
        left = left.flatten(0, -2)
    else:
        left, right = (side.expand(*batch, -1, -1).flatten(0, -3) for side in (left, right))
    product: Tensor = native.matmul(left, right, bias, dtype)
    return product.view(shape)


def rms_norm(x: Tensor, weight: Tensor | None, epsilon: float) -> tuple[Tensor, Tensor]:
    dims = 1 if weight is None else weight.dim()
    if weight is not None:
        require(
            0 < dims <= x.dim() and x.shape[-dims:] == weight.shape,
            "gamma {} is not the end of the input's shape {}",
            weight.shape,
            x.shape,
        )
    if not has_values(x):
        return x.new_empty(x.shape), x.new_empty((*x.shape[:-dims], *[1] * dims), dtype=torch.float32)
    output, rstd, _ = native.norm(x, dims, weight, None, epsilon, False)
    return output, rstd


def rotary(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    return native.rotary(x, cos, sin, interleaved) if has_values(x) else x.new_empty(x.shape)


def gated(gate: Tensor, value: Tensor | None, activation: str) -> Tensor:
    return native.gated(gate, value, activation) if has_values(gate) else gate.new_empty(gate.shape)


def quantize(x: Tensor) -> tuple[Tensor, Tensor]:
    if not has_values(x):
        return x.new_empty(x.shape, dtype=torch.int8), x.new_empty(x.shape[:-1], dtype=torch.float32)
    values, scales = native.quantize(x)
    return values, scales

"""foothill's kernels, or where tensors have no values, just the shapes of their results."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from foothill._ops.registry import has_values, in_launch, require

native: Any = torch.ops.foothill

FLOATS = (torch.float16, torch.bfloat16, torch.float32)
INT4_PER_WORD = 8
GROUP_UNIT = 32


def overwrites(argument: Tensor) -> None:
    """The device's kernel uses it as scratch space, whatever its schema says. The race check is told."""
    if has_values(argument):
        native.overwrites(argument)


def leaves_undefined(result: int, marks: Tensor) -> None:
    """The device's kernel does not write these elements of its nth result. Here they are zeros, and are followed."""
    if in_launch():
        native.leaves_undefined(result, marks)


def _product(left: Tensor, right: Tensor, dtype: torch.dtype, multiply: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """Broadcasts the batch dimensions, and gives `multiply` at most one."""
    packing = INT4_PER_WORD if right.dtype == torch.int32 else 1
    require(
        min(left.dim(), right.dim()) >= 2 and left.shape[-1] in (right.shape[-2], packing * right.shape[-2]),
        "shapes {} and {} cannot be multiplied",
        left.shape,
        right.shape,
    )
    batch = torch.broadcast_shapes(left.shape[:-2], right.shape[:-2]) if right.dim() > 2 else left.shape[:-2]
    shape = (*batch, left.shape[-2], columns_of(right, left.shape[-1]))
    if not has_values(left):
        return left.new_empty(shape, dtype=dtype)
    if right.dim() == 2:
        left = left.flatten(0, -2)
    else:
        left, right = (side.expand(*batch, -1, -1).flatten(0, -3) for side in (left, right))
    return multiply(left, right).view(shape)


def columns_of(weight: Tensor, depth: int) -> int:
    """An int32 holds eight int4: along the columns, or along the depth if the weight has too few rows."""
    return weight.shape[-1] * (INT4_PER_WORD if weight.dtype == torch.int32 and weight.shape[-2] == depth else 1)


def matmul(left: Tensor, right: Tensor, bias: Tensor | None, dtype: torch.dtype) -> Tensor:
    """Batch dimensions broadcast."""
    return _product(left, right, dtype, lambda *sides: native.matmul(*sides, bias, dtype))


def quantised_matmul(
    left: Tensor,
    right: Tensor,
    dtype: torch.dtype,
    scale: Tensor,
    *,
    offset: Tensor | None = None,
    group_size: int = 0,
    left_offset: int = 0,
    inner_bias: Tensor | None = None,
    row_scale: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    """((left + left_offset) @ ((right + offset) * scale) + inner_bias) * row_scale + bias, as floats.

    `left` is floats or int8, and `right` int8 or packed int4. The scale and the offset broadcast to [groups, columns],
    where a group is a multiple of GROUP_UNIT or the whole depth. With int8 on both sides, one group and no offset, the
    sums are exact, and an int32 `inner_bias` joins them before the scale. `row_scale` has every row of the result.
    """
    rest = (scale, offset, group_size, left_offset, inner_bias, row_scale, bias, dtype)
    return _product(left, right, dtype, lambda *sides: native.quantised_matmul(*sides, *rest))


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


def layer_norm(
    x: Tensor, shape: Sequence[int], weight: Tensor | None, bias: Tensor | None, epsilon: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Over the last dimensions, which have this shape. The mean and the reciprocal deviation follow, in fp32."""
    dims = len(shape)
    require(
        0 < dims <= x.dim() and list(x.shape[-dims:]) == list(shape),
        "the normalised shape {} is not the end of the input's shape {}",
        shape,
        x.shape,
    )
    if not has_values(x):
        statistics = (*x.shape[:-dims], *[1] * dims)
        mean, rstd = (x.new_empty(statistics, dtype=torch.float32) for _ in range(2))
        return x.new_empty(x.shape), mean, rstd
    output, rstd, mean = native.norm(x, dims, weight, bias, epsilon, True)
    return output, mean, rstd


def modulated_norm(
    x: Tensor, scale: Tensor, shift: Tensor, weight: Tensor | None, bias: Tensor | None, epsilon: float
) -> tuple[Tensor, Tensor, Tensor]:
    """layer_norm(x) * (1 + scale) + shift, rounded once."""
    require(x.dim() == 3, "x must be [batch, sequence, hidden], but has shape {}", x.shape)
    batch, _, size = x.shape
    for name, tensor in (("scale", scale), ("shift", shift)):
        require(
            tensor.shape == ((batch, size) if tensor.dim() == 2 else (batch, 1, size)),
            "{} must be [batch, hidden] or [batch, 1, hidden] for x of shape {}, but has shape {}",
            name,
            x.shape,
            tensor.shape,
        )
    if not has_values(x):
        return layer_norm(x, [size], None, None, epsilon)
    factor, offset = scale.float().reshape(batch, 1, size) + 1, shift.float().reshape(batch, 1, size)
    if batch == 1:  # then it is a layer norm with other parameters
        factor, offset = (
            factor if weight is None else factor * weight,
            offset if bias is None else offset + factor * bias,
        )
        return layer_norm(x, [size], factor, offset, epsilon)
    normed, mean, rstd = layer_norm(x.float(), [size], weight, bias, epsilon)
    return normed.mul_(factor).add_(offset).to(x.dtype), mean, rstd


def rotary(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    return native.rotary(x, cos, sin, interleaved) if has_values(x) else x.new_empty(x.shape)


def gated(gate: Tensor, value: Tensor | None, activation: str) -> Tensor:
    return native.gated(gate, value, activation) if has_values(gate) else gate.new_empty(gate.shape)


def quantize(x: Tensor) -> tuple[Tensor, Tensor]:
    if not has_values(x):
        return x.new_empty(x.shape, dtype=torch.int8), x.new_empty(x.shape[:-1], dtype=torch.float32)
    values, scales = native.quantize(x)
    return values, scales

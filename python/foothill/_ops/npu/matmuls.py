"""Products of quantised matrices, which several operators share."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from foothill._ops import kernels, mx
from foothill._ops.dtypes import NUMBERS
from foothill._ops.npu.quantization import saturate, unpack_int4, unpack_scale
from foothill._ops.registry import dtype_of, require, unbuilt
from foothill._ops.small_floats import E2M1, SMALL_FLOATS, decode, kind_of

QUANTISED_OUTPUTS = (torch.int8, torch.float16, torch.bfloat16, torch.int32)
_BLOCK = 128  # of rows or columns that share an fp32 scale, unless the caller says otherwise


def sized(vector: Tensor, name: str, *sizes: int) -> Tensor:
    require(
        vector.dim() >= 1 and vector.shape[-1] in sizes,
        "{} must have {} elements, but has shape {}",
        name,
        sizes[0],
        vector.shape,
    )
    return vector


def kinds_of(
    op: str, x: Tensor, weight: Tensor, x_dtype: int | None, weight_dtype: int | None, *scale_dtypes: int | None
) -> tuple[str, str]:
    """What the two sides hold. Beside a narrower x, a float32 weight is packed FP4."""
    for number in scale_dtypes:  # a scale's size already says which it is
        kind_of(op, number, torch.float32, ("float32", "float8_e8m0fnu"))
    holds_float4 = weight.dtype == torch.float32 and x.element_size() < 4 and weight_dtype is None
    return kind_of(op, x_dtype, x.dtype), kind_of(op, NUMBERS[E2M1] if holds_float4 else weight_dtype, weight.dtype)


def result_dtype(number: int | None, x: Tensor, kind: str) -> torch.dtype:
    if kind in SMALL_FLOATS:
        require(number is not None, "{} needs an output_dtype", kind)
    elif not x.is_floating_point():
        return dtype_of(number, torch.int8, QUANTISED_OUTPUTS, "output_dtype")
    return dtype_of(number, x.dtype, kernels.FLOATS, "output_dtype")


def _unpacked(stored: Tensor, kind: str, dim: int) -> Tensor:
    return decode(stored, kind, dim) if kind in (*SMALL_FLOATS, "int4") else unpack_int4(stored, dim)


def _unpacked_weight(weight: Tensor, depth: int, kind: str = "") -> Tensor:
    """Four bits are packed along the columns, or along the depth in a transposed weight."""
    return _unpacked(weight, kind, -1 if weight.dim() < 2 or weight.shape[-2] == depth else -2)


def integer_product(
    x: Tensor,
    weight: Tensor,
    dtype: torch.dtype,
    scale: Tensor | None,
    offset: Tensor | None,
    per_token: Tensor | None,
    bias: Tensor | None,
) -> Tensor:
    x = unpack_int4(x)
    require(
        x.dtype == torch.int8 and weight.dtype in (torch.int8, torch.int32),
        "both sides must be int8, or int4 packed in int32, but are {} and {}",
        x.dtype,
        weight.dtype,
    )
    require(weight.dim() >= 2, "shapes {} and {} cannot be multiplied", x.shape, weight.shape)
    depth, columns = x.shape[-1], kernels.columns_of(weight, x.shape[-1])
    inner = None
    if bias is not None and not sized(bias, "bias", columns).is_floating_point():
        inner, bias = bias, None
    if dtype == torch.int32 or scale is None:
        require(dtype == torch.int32, "an output of {} needs a scale", dtype)
        sums = kernels.matmul(x, _unpacked_weight(weight, depth), None, torch.int32)
        return sums if inner is None else sums.add_(inner)
    factors, packed_offset = unpack_scale(sized(scale, "scale", columns, 1))
    if per_token is not None:
        require(per_token.dim() == 1, "the per-token scale must be 1-D, but has shape {}", per_token.shape)
        rows = (
            (*torch.broadcast_shapes(x.shape[:-2], weight.shape[:-2]), x.shape[-2])
            if weight.dim() > 2
            else x.shape[:-1]
        )
        sized(per_token, "the per-token scale", rows[-1], math.prod(rows))
        per_token = per_token.expand(rows) if per_token.shape[0] == rows[-1] else per_token
    addends = [sized(each, "offset", columns, 1) for each in (bias, offset, packed_offset) if each is not None]
    if inner is not None and (inner.numel() > columns or weight.dtype == torch.int32):  # more than the kernel adds
        addends.append(inner * factors * (1 if per_token is None else per_token.reshape(*rows, 1)))
        inner = None
    if dtype.is_floating_point and [each.numel() for each in addends] in ([], [columns]):
        last = addends[0] if addends else None
        return kernels.quantised_matmul(x, weight, dtype, factors, inner_bias=inner, row_scale=per_token, bias=last)
    values = kernels.quantised_matmul(x, weight, torch.float32, factors, inner_bias=inner, row_scale=per_token)
    for addend in addends:
        values += addend
    return saturate(values, dtype)


def is_w4a8(x: Tensor, weight: Tensor) -> bool:
    return x.dtype == torch.int8 and weight.dtype == torch.int32


def w4a8_product(
    x: Tensor, weight: Tensor, dtype: torch.dtype, scale: Tensor | None, shift: Tensor | None, per_token: Tensor | None
) -> Tensor:
    """The kernel splits x into nibbles, and so multiplies x - 8. Callers cancel that with `shift`."""
    require(dtype in kernels.FLOATS, "int8 by int4 gives a floating result, but not {}", dtype)
    require(scale is not None, "int8 by int4 needs a scale")
    assert scale is not None
    factors, depth = torch.atleast_2d(unpack_scale(scale)[0]), x.shape[-1]
    require(depth % factors.shape[0] == 0, "{} groups of scales do not divide a depth of {}", factors.shape[0], depth)
    if shift is not None:
        require(shift.dtype == torch.float32, "with int4 weights the bias is float32, but it is {}", shift.dtype)
        sized(shift, "the bias", kernels.columns_of(weight, depth))
    if per_token is not None:
        sized(per_token.flatten(), "the per-token scale", x.shape[:-1].numel())
    sized(factors, "the weight's scale", kernels.columns_of(weight, depth), 1)
    size = depth // factors.shape[0]
    if (size % kernels.GROUP_UNIT and size < depth) or (shift is not None and shift.numel() != shift.shape[-1]):
        values = weight_product(x.float() - 8, weight, torch.float32, factors, None, None, size)
        values = values if shift is None else values + shift
        return (values if per_token is None else values * per_token.reshape(*x.shape[:-1], 1)).to(dtype)
    return kernels.quantised_matmul(
        x, weight, dtype, factors, group_size=size, left_offset=-8, inner_bias=shift, row_scale=per_token
    )


def is_mx(scale: Tensor) -> bool:
    return scale.element_size() == 1


def _by_group(each: Tensor, name: str, depth: int, columns: int, group_size: int) -> Tensor:
    sized(each, name, columns, 1)
    if not group_size:
        require(each.numel() == each.shape[-1], "{} of shape {} needs a group size", name, each.shape)
        return each.flatten()
    groups = -(-depth // group_size)
    fits = each.dim() >= 2 and each.shape[-2] == groups
    require(fits, "{} must have {} rows, but has shape {}", name, groups, each.shape)
    return each


def weight_product(
    x: Tensor,
    weight: Tensor,
    dtype: torch.dtype,
    scale: Tensor,
    offset: Tensor | None,
    bias: Tensor | None,
    group_size: int = 0,
    kind: str = "",
) -> Tensor:
    """x @ ((weight + offset) * scale) + bias. Only what the kernel cannot read is widened beforehand."""
    depth = x.shape[-1]
    is_native = weight.dtype in (torch.int8, torch.int32) and kind not in (*SMALL_FLOATS, "int4") and weight.dim() >= 2
    is_native = is_native and not is_mx(scale) and (scale.dim() <= 2 or not group_size)
    is_native = is_native and (group_size % kernels.GROUP_UNIT == 0 or group_size >= depth)
    values = weight if is_native else _unpacked_weight(weight, depth, kind).to(torch.float32, copy=True)
    columns = kernels.columns_of(values, depth)
    if offset is not None:
        offset = _by_group(offset, "the weight's offset", depth, columns, group_size)
        offset = offset if offset.is_floating_point() else offset.float()
    if not is_mx(scale):
        scale = scale if scale.is_floating_point() else unpack_scale(scale)[0]
        scale = _by_group(scale, "the weight's scale", depth, columns, group_size)
    if is_native:
        return kernels.quantised_matmul(x, weight, dtype, scale, offset=offset, group_size=group_size, bias=bias)

    def spread(each: Tensor) -> Tensor:
        return mx.spread(each, -2, group_size, depth) if group_size else each

    if offset is not None:
        values += spread(offset)
    values *= mx.factors(scale, values, -2, group_size or mx.BLOCK) if is_mx(scale) else spread(scale)
    return kernels.matmul(x, values, bias, dtype)


def _block_size(length: int, blocks: int, given: int) -> int:
    """What is given, or else what so many blocks must have."""
    size = given or (_BLOCK if -(-length // _BLOCK) == blocks else max(1, length // max(1, blocks)))
    require(-(-length // size) == blocks, "{} scales do not cover {} values in blocks of {}", blocks, length, size)
    return size


def _dequantised_rows(x: Tensor, kind: str, scale: Tensor | None, group_sizes: Sequence[int]) -> Tensor:
    is_transposed = x.stride(-2) == 1 and x.stride(-1) != 1
    values = _unpacked(x, kind, -2 if is_transposed else -1).float()
    if scale is None:
        return values
    if is_mx(scale):
        return values * mx.factors(scale, values, -1, group_sizes[2] or mx.BLOCK)
    if scale.dim() == 1:
        return values * sized(scale, "the per-token scale", values.shape[-2], 1)[:, None]
    for dim, given in ((-2, group_sizes[0]), (-1, group_sizes[2])):
        if scale.shape[dim] not in (1, values.shape[dim]):
            scale = mx.spread(scale, dim, _block_size(values.shape[dim], scale.shape[dim], given), values.shape[dim])
    return values * scale


def scaled_product(
    x: Tensor,
    weight: Tensor,
    dtype: torch.dtype,
    scale: Tensor | None,
    offset: Tensor | None,
    per_token: Tensor | None,
    bias: Tensor | None,
    kinds: tuple[str, str],
    group_sizes: Sequence[int] = (0, 0, 0),
) -> Tensor:
    """Both sides are quantised. Scales may be for blocks of `group_sizes` rows, columns and depth; 0 is inferred."""
    require(min(x.dim(), weight.dim()) >= 2, "shapes {} and {} cannot be multiplied", x.shape, weight.shape)
    has_blocks = scale is not None and scale.dim() >= 2 and (scale.shape[-2] > 1 or group_sizes[2] > 0)
    if not (kinds[0] in SMALL_FLOATS or has_blocks):
        is_column = per_token is not None and per_token.shape[1:] == (1,)
        rows = per_token.flatten() if per_token is not None and is_column else per_token
        return integer_product(x, weight, dtype, scale, offset, rows, bias)
    require(scale is not None and dtype in kernels.FLOATS, "{} needs a scale, and a floating result", kinds[0])
    assert scale is not None
    unbuilt(offset=offset is not None and kinds[0] != "int32", bias=bias is not None and not bias.is_floating_point())
    left = _dequantised_rows(x, kinds[0], per_token, group_sizes)
    depth, columns, size = left.shape[-1], weight.shape[-1], group_sizes[2] if is_mx(scale) else 0
    if scale.dim() >= 2 and not is_mx(scale):
        size = _block_size(depth, scale.shape[-2], group_sizes[2])
        if 1 < scale.shape[-1] < columns:
            scale = mx.spread(scale, -1, _block_size(columns, scale.shape[-1], group_sizes[1]), columns)
    offset = None if offset is None else -offset
    values = weight_product(left, weight, torch.float32, torch.atleast_1d(scale), offset, None, size, kinds[1])
    return (values if bias is None else values + sized(bias, "bias", values.shape[-1])).to(dtype)

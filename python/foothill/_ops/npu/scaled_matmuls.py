"""Single products with scales or transposes."""

from collections.abc import Sequence

import torch
from torch import Tensor

from foothill._ops import kernels, mx
from foothill._ops.npu.matmuls import (
    is_mx,
    is_w4a8,
    kinds_of,
    result_dtype,
    scaled_product,
    sized,
    w4a8_product,
    weight_product,
)
from foothill._ops.npu.namespace import operator
from foothill._ops.npu.quantization import saturate, unpack_scale
from foothill._ops.registry import dtype_of, require, unbuilt
from foothill._ops.small_floats import E2M1, decode


@operator(
    "npu_quant_matmul(Tensor x1, Tensor x2, Tensor scale, *, Tensor? offset=None, Tensor? pertoken_scale=None, "
    "Tensor? bias=None, int? output_dtype=None, int? x1_dtype=None, int? x2_dtype=None, "
    "int? pertoken_scale_dtype=None, int? scale_dtype=None, int[]? group_sizes=None, Tensor? y_scale=None) -> Tensor"
)
def npu_quant_matmul(
    x1: Tensor,
    x2: Tensor,
    scale: Tensor,
    *,
    offset: Tensor | None,
    pertoken_scale: Tensor | None,
    bias: Tensor | None,
    output_dtype: int | None,
    x1_dtype: int | None,
    x2_dtype: int | None,
    pertoken_scale_dtype: int | None,
    scale_dtype: int | None,
    group_sizes: Sequence[int] | None,
) -> Tensor:
    """A product of int8, int4, FP8 or FP4, with scales by tensor, token, channel, group or block, or MX scales.
    int8 by int4 multiplies x - 8, as the device does."""
    kinds = kinds_of("npu_quant_matmul", x1, x2, x1_dtype, x2_dtype, scale_dtype, pertoken_scale_dtype)
    unbuilt(x2_dtype=kinds[1] == "int4")
    dtype, sizes = result_dtype(output_dtype, x1, kinds[0]), group_sizes or (0, 0, 0)
    require(len(sizes) == 3 and min(sizes) >= 0, "group_sizes must be three sizes, but is {}", sizes)
    if not is_w4a8(x1, x2):
        return scaled_product(x1, x2, dtype, scale, offset, pertoken_scale, bias, kinds, sizes)
    unbuilt(bias=bias is not None)
    is_packed = scale.dim() == 2 and scale.element_size() == 8
    require(is_packed, "int8 by int4 needs an int64 scale of [groups, columns], not {} {}", scale.dtype, scale.shape)
    size = x1.shape[-1] // scale.shape[0]
    fits = max(sizes[:2]) <= 1 and sizes[2] in (0, size)
    require(fits, "group_sizes must be [0, 0, {}] for this scale, but is {}", size, group_sizes)
    kernels.overwrites(x1)
    return w4a8_product(x1, x2, dtype, scale, offset, pertoken_scale)


@operator(
    "npu_dual_level_quant_matmul(Tensor x1, Tensor x2, Tensor x1_level0_scale, Tensor x2_level0_scale, "
    "Tensor x1_level1_scale, Tensor x2_level1_scale, *, Tensor? bias=None, int output_dtype=15) -> Tensor"
)
def npu_dual_level_quant_matmul(
    x1: Tensor,
    x2: Tensor,
    x1_level0_scale: Tensor,
    x2_level0_scale: Tensor,
    x1_level1_scale: Tensor,
    x2_level1_scale: Tensor,
    *,
    bias: Tensor | None,
    output_dtype: int,
) -> Tensor:
    """x1 times the transpose of x2, both as `dynamic_dual_level_mx_quant` makes them."""

    def restored(stored: Tensor, coarse: Tensor, fine: Tensor) -> Tensor:
        values = decode(stored, E2M1)
        wanted = (*values.shape[:-1], -(-values.shape[-1] // mx.COARSE_BLOCK))
        require(coarse.shape == wanted, "level 0 needs {} scales, but has {}", list(wanted), coarse.shape)
        return values * mx.factors(fine, values, -1) * mx.spread(coarse, -1, mx.COARSE_BLOCK, values.shape[-1])

    left, right = restored(x1, x1_level0_scale, x1_level1_scale), restored(x2, x2_level0_scale.mT, x2_level1_scale)
    return kernels.matmul(left, right.mT, bias, dtype_of(output_dtype, torch.bfloat16, kernels.FLOATS, "output_dtype"))


@operator(
    "npu_weight_quant_batchmatmul(Tensor x, Tensor weight, Tensor antiquant_scale, Tensor? antiquant_offset=None, "
    "Tensor? quant_scale=None, Tensor? quant_offset=None, Tensor? bias=None, int antiquant_group_size=0, "
    "int inner_precise=0, int? weight_dtype=None) -> Tensor"
)
def npu_weight_quant_batchmatmul(
    x: Tensor,
    weight: Tensor,
    antiquant_scale: Tensor,
    antiquant_offset: Tensor | None,
    quant_scale: Tensor | None,
    quant_offset: Tensor | None,
    bias: Tensor | None,
    antiquant_group_size: int,
    inner_precise: int,
    weight_dtype: int | None,
) -> Tensor:
    """16-bit x by an int8, int4, FP8 or FP4 weight, with scales by tensor, channel or group, or MX scales. With
    `quant_scale` the result is int8."""
    require(antiquant_group_size >= 0, "antiquant_group_size must not be negative")
    _, kind = kinds_of("npu_weight_quant_batchmatmul", x, weight, None, weight_dtype)
    require(quant_offset is None or quant_scale is not None, "quant_offset needs quant_scale")
    dtype = x.dtype if quant_scale is None else torch.float32
    values = weight_product(x, weight, dtype, antiquant_scale, antiquant_offset, bias, antiquant_group_size, kind)
    return values if quant_scale is None else _to_int8(values, quant_scale, quant_offset)


def _to_int8(values: Tensor, scale: Tensor, offset: Tensor | None) -> Tensor:
    factors, packed_offset = unpack_scale(sized(scale, "the result's scale", values.shape[-1], 1))
    offset = packed_offset if offset is None else offset
    return saturate(values * factors if offset is None else values * factors + offset, torch.int8)


def _laid_out(result: Tensor, batch: int, perm_y: Sequence[int] | None, parts: int) -> Tensor:
    require(list(perm_y or (1, 0, 2)) == [1, 0, 2], "perm_y must be [1, 0, 2], but is {}", perm_y)
    require(parts > 0 and batch % parts == 0, "batch_split_factor {} does not divide a batch of {}", parts, batch)
    return (result.flatten(1).unflatten(1, (parts, -1)).transpose(0, 1) if parts > 1 else result).contiguous()


@operator(
    "npu_transpose_batchmatmul(Tensor input, Tensor weight, *, Tensor? bias=None, "
    "Tensor? scale=None, SymInt[]? perm_x1=None, SymInt[]? perm_x2=None, SymInt[]? perm_y=None, "
    "int? batch_split_factor=1) -> Tensor"
)
def npu_transpose_batchmatmul(
    input: Tensor,
    weight: Tensor,
    *,
    bias: Tensor | None,
    scale: Tensor | None,
    perm_x1: Sequence[int] | None,
    perm_x2: Sequence[int] | None,
    perm_y: Sequence[int] | None,
    batch_split_factor: int | None,
) -> Tensor:
    """A batch of products of permuted inputs, as [rows, batch, columns]. With `scale` the result is int8."""
    left, right = input.permute(tuple(perm_x1 or (0, 1, 2))), weight.permute(tuple(perm_x2 or (0, 1, 2)))
    fits = left.shape[0] == right.shape[0] and left.dtype == right.dtype
    require(fits, "{} and {} differ in batch or dtype", left.shape, right.shape)
    result = kernels.matmul(left, right, bias, input.dtype if scale is None else torch.float32).transpose(0, 1)
    if scale is not None:
        result = _to_int8(result.flatten(1)[:, None], scale, None)
    return _laid_out(result, left.shape[0], perm_y, batch_split_factor or 1)


@operator(
    "npu_transpose_quant_batchmatmul(Tensor x1, Tensor x2, int dtype, *, Tensor? bias=None, Tensor? x1_scale=None, "
    "Tensor? x2_scale=None, int[]? group_sizes=None, int[]? perm_x1=None, int[]? perm_x2=None, int[]? perm_y=None, "
    "int? batch_split_factor=1, int? x1_dtype=None, int? x2_dtype=None) -> Tensor"
)
def npu_transpose_quant_batchmatmul(
    x1: Tensor,
    x2: Tensor,
    dtype: int,
    *,
    x1_scale: Tensor | None,
    x2_scale: Tensor | None,
    group_sizes: Sequence[int] | None,
    perm_x1: Sequence[int] | None,
    perm_x2: Sequence[int] | None,
    perm_y: Sequence[int] | None,
    batch_split_factor: int | None,
) -> Tensor:
    """`transpose_batchmatmul` in FP8, with MX scales that are permuted as their inputs are."""

    def restored(name: str, stored: Tensor, scale: Tensor | None, perm: Sequence[int] | None, dim: int) -> Tensor:
        unbuilt(**{name: scale is None or not is_mx(scale) or perm is None or not stored.is_floating_point()})
        assert scale is not None and perm is not None
        values = stored.permute(*perm).float()
        return values * mx.factors(scale.permute(*perm, 3), values, dim, (group_sizes or [0])[-1] or mx.BLOCK)

    left, right = restored("x1", x1, x1_scale, perm_x1, -1), restored("x2", x2, x2_scale, perm_x2, -2)
    result = kernels.matmul(left, right, None, dtype_of(dtype, torch.bfloat16, kernels.FLOATS, "dtype"))
    return _laid_out(result.transpose(0, 1), left.shape[0], perm_y, batch_split_factor or 1)

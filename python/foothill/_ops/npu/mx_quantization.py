"""Quantisation to and from the MX formats."""

import torch
from torch import Tensor

from foothill._ops import kernels, mx
from foothill._ops.npu.groups import groups_of
from foothill._ops.npu.namespace import operator
from foothill._ops.npu.quantization import divided
from foothill._ops.registry import dtype_of, has_values, require
from foothill._ops.small_floats import E2M1, LARGEST, decode, encode, kind_of


@operator(
    "npu_dynamic_mx_quant(Tensor input, *, int axis=-1, str round_mode='rint', int dst_type=296, int block_size=32, "
    "int? scale_alg=0, float dst_type_max=0.0, float max_low_bound=0.0) -> (Tensor, Tensor)"
)
def npu_dynamic_mx_quant(
    input: Tensor,
    *,
    axis: int,
    round_mode: str,
    dst_type: int,
    block_size: int,
    scale_alg: int | None,
    dst_type_max: float,
    max_low_bound: float,
) -> tuple[Tensor, Tensor]:
    """Quantises to FP8 or FP4, with a power of two for each block along an axis."""
    kind = kind_of("npu_dynamic_mx_quant", dst_type, input.dtype, mx.KINDS)
    require(-input.dim() <= axis < input.dim(), "there is no axis {} in shape {}", axis, input.shape)
    require(block_size in range(32, 1025, 32), "block_size must be a multiple of 32 to 1024, but is {}", block_size)
    require(scale_alg == 1 or not max_low_bound, "max_low_bound needs scale_alg=1")
    return mx.quantise(input, kind, axis, round_mode, scale_alg, dst_type_max, block_size, max_low_bound)


@operator(
    "npu_dynamic_mx_quant_with_dual_axis(Tensor input, *, str round_mode='rint', int dst_type=296, int scale_alg=0, "
    "float? dst_type_max=0.0) -> (Tensor, Tensor, Tensor, Tensor)"
)
def npu_dynamic_mx_quant_with_dual_axis(
    input: Tensor, *, round_mode: str, dst_type: int, scale_alg: int, dst_type_max: float | None
) -> tuple[Tensor, ...]:
    """`dynamic_mx_quant` along the last axis, and along the one before."""
    kind = kind_of("npu_dynamic_mx_quant_with_dual_axis", dst_type, input.dtype, mx.KINDS)
    require(input.dim() >= 2, "the input must have at least two dimensions, but has shape {}", input.shape)
    return tuple(
        each for dim in (-1, -2) for each in mx.quantise(input, kind, dim, round_mode, scale_alg, dst_type_max)
    )


@operator(
    "npu_dynamic_block_mx_quant(Tensor input, *, str round_mode='rint', int dst_type=296, int scale_alg=0, "
    "float dst_type_max=0.0) -> (Tensor, Tensor, Tensor)"
)
def npu_dynamic_block_mx_quant(
    input: Tensor, *, round_mode: str, dst_type: int, scale_alg: int, dst_type_max: float
) -> tuple[Tensor, Tensor, Tensor]:
    """MX quantisation with one scale for each 32 by 32 tile, repeated into the layouts of both axes."""
    kind = kind_of("npu_dynamic_block_mx_quant", dst_type, input.dtype, mx.KINDS)
    require(input.dim() >= 2, "the input must have at least two dimensions, but has shape {}", input.shape)
    x, (rows, columns) = input.float(), input.shape[-2:]
    codes = mx.exponents(mx.block_maxima(mx.block_maxima(x, -1, mx.BLOCK), -2, mx.BLOCK), kind, scale_alg, dst_type_max)
    by_row, by_column = mx.spread(codes, -2, mx.BLOCK, rows), mx.spread(codes, -1, mx.BLOCK, columns)
    values = encode(x / mx.factors(by_row, x, -1), kind, round_mode)
    return values, mx.paired(by_row, -1), mx.paired(by_column, -2)


@operator(
    "npu_dynamic_dual_level_mx_quant(Tensor input, *, Tensor? smooth_scale=None, str round_mode='rint') "
    "-> (Tensor, Tensor, Tensor)"
)
def npu_dynamic_dual_level_mx_quant(
    input: Tensor, *, smooth_scale: Tensor | None, round_mode: str
) -> tuple[Tensor, Tensor, Tensor]:
    """Divides by an fp32 scale for each 512 values of a row, then quantises to MX FP4."""
    x = (input if smooth_scale is None else input * smooth_scale).float()
    coarse = mx.block_maxima(x, -1, mx.COARSE_BLOCK).contiguous() / LARGEST[E2M1]
    x = divided(x, mx.spread(coarse, -1, mx.COARSE_BLOCK, x.shape[-1])).to(input.dtype)
    values, fine = mx.quantise(x, E2M1, -1, round_mode)
    return values, coarse, fine


@operator(
    "npu_grouped_dynamic_mx_quant(Tensor x, Tensor group_index, *, str round_mode='rint', int dst_type=23, "
    "int blocksize=32, int? scale_alg=0, float? dst_type_max=0.0) -> (Tensor, Tensor)"
)
def npu_grouped_dynamic_mx_quant(
    x: Tensor, group_index: Tensor, *, round_mode: str, dst_type: int, scale_alg: int | None, dst_type_max: float | None
) -> tuple[Tensor, Tensor]:
    """MX quantisation down the columns, with blocks that begin anew in each group of rows."""
    kind = kind_of("npu_grouped_dynamic_mx_quant", dst_type, x.dtype, mx.KINDS)
    require(x.dim() == 2 and group_index.dim() == 1, "x {} must be 2-D, and group_index 1-D", x.shape)
    rows, count = x.shape[0], group_index.shape[0]
    require(count > 0, "group_index must not be empty")
    require(not has_values(x) or group_index[-1] == rows, "group_index {} must end at {}", group_index, rows)
    places = torch.arange(rows, device=x.device)  # in a taller matrix, where every group starts a pair of blocks
    for group, part in groups_of(group_index, 0, count, rows) if has_values(x) else []:
        places[part] += 2 * mx.BLOCK * mx.first_pair(group, part.start) - part.start
    padded = x.new_zeros(2 * mx.BLOCK * mx.first_pair(count, rows), x.shape[1]).index_copy_(0, places, x)
    values, scales = mx.quantise(padded, kind, 0, round_mode, scale_alg, dst_type_max)
    return values.view(torch.uint8)[places].view(values.dtype), scales


@operator("npu_anti_mx_quant(Tensor x, Tensor mxscale, *, int? axis=-1, int? dst_type=15, int? src_type=292) -> Tensor")
def npu_anti_mx_quant(
    x: Tensor, mxscale: Tensor, *, axis: int | None, dst_type: int | None, src_type: int | None
) -> Tensor:
    """Undoes `dynamic_mx_quant`."""
    is_float8 = x.dtype in (torch.float8_e4m3fn, torch.float8_e5m2)
    kind = kind_of("npu_anti_mx_quant", None if is_float8 else src_type, x.dtype, mx.KINDS)
    values = decode(x, kind)
    values = values * mx.factors(mxscale, values, -1 if axis is None else axis)
    return values.to(dtype_of(dst_type, torch.bfloat16, kernels.FLOATS, "dst_type"))

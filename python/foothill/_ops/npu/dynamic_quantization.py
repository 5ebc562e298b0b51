"""Quantisation with fp32 scales that are taken from the values."""

import torch
from torch import Tensor

from foothill._ops import kernels, mx
from foothill._ops.npu.groups import groups_of, leave_rest_undefined
from foothill._ops.npu.namespace import operator
from foothill._ops.npu.quantization import ROW_KINDS, divided, narrow, quantise_rows
from foothill._ops.registry import has_values, require
from foothill._ops.small_floats import E2M1, FLOAT8, LARGEST, kind_of

_ARGUMENTS = (
    "(Tensor input, *, Tensor? smooth_scales=None, Tensor? group_index=None, int? dst_type=None, "
    "str quant_mode='pertoken', float dst_type_max=0.0)"
)


def owners(group_index: Tensor, list_type: int, rows: int, *ranks: int) -> Tensor:
    """Each row's group. Rows after the last are left undefined in the results, which have so many dimensions."""
    found = group_index.new_zeros(rows, dtype=torch.int64)
    if has_values(group_index):
        groups = groups_of(group_index, list_type, len(group_index), rows)
        leave_rest_undefined(groups, rows, *ranks)
        for group, part in groups:
            found[part] = group
    return found


def _smoothed(x: Tensor, scales: Tensor | None, group_index: Tensor | None) -> Tensor:
    require(x.dim() >= 2, "the input must have at least two dimensions, but has shape {}", x.shape)
    if scales is None:
        require(group_index is None, "group_index needs smooth_scales")
        return x
    wanted = (x.shape[-1],) if group_index is None else (group_index.numel(), x.shape[-1])
    require(scales.shape == wanted, "smooth_scales must have shape {}, but has {}", list(wanted), scales.shape)
    if group_index is not None:
        rows = x.shape[:-1].numel()
        require(not has_values(x) or group_index[-1] == rows, "group_index {} must end at {}", group_index, rows)
        scales = scales[owners(group_index, 0, rows)].view(x.shape)
    return x.float() * scales


def _shared_dims(x: Tensor, mode: str) -> tuple[int, ...]:
    """Along which a scale is shared."""
    modes = {"pertoken": (-1,), "perchannel": (-2,), "pertensor": tuple(range(x.dim()))}
    require(mode in modes, "quant_mode must be one of {}, but is {!r}", list(modes), mode)
    return modes[mode]


def _squeezed(scales: Tensor, dims: tuple[int, ...]) -> Tensor:
    return scales.flatten() if len(dims) > 1 else scales.squeeze(dims).contiguous()


@operator(f"npu_dynamic_quant{_ARGUMENTS} -> (Tensor, Tensor)")
def npu_dynamic_quant(
    input: Tensor,
    *,
    smooth_scales: Tensor | None,
    group_index: Tensor | None,
    dst_type: int | None,
    quant_mode: str,
    dst_type_max: float,
) -> tuple[Tensor, Tensor]:
    """Symmetric quantisation to int8, int4 or FP8, by token, channel or tensor."""
    kind = kind_of("npu_dynamic_quant", dst_type, torch.int8, ROW_KINDS)
    x, dims = _smoothed(input, smooth_scales, group_index), _shared_dims(input, quant_mode)
    if quant_mode == "pertoken":
        return quantise_rows(x, kind, dst_type_max)
    scales = x.abs().amax(dims, keepdim=True).float() / (dst_type_max or LARGEST[kind])
    return narrow(divided(x.float(), scales), kind), _squeezed(scales, dims)


@operator(f"npu_dynamic_quant_asymmetric{_ARGUMENTS} -> (Tensor, Tensor, Tensor)")
def npu_dynamic_quant_asymmetric(
    input: Tensor, *, smooth_scales: Tensor | None, group_index: Tensor | None, dst_type: int | None, quant_mode: str
) -> tuple[Tensor, Tensor, Tensor]:
    """As `dynamic_quant`, with an offset that maps the least and greatest values to the dtype's."""
    kind = kind_of("npu_dynamic_quant_asymmetric", dst_type, torch.int8, ROW_KINDS)
    x, dims = _smoothed(input, smooth_scales, group_index).float(), _shared_dims(input, quant_mode)
    greatest, span = x.amax(dims, keepdim=True), 2 * LARGEST[kind] + (kind not in FLOAT8)
    scales = (greatest - x.amin(dims, keepdim=True)) / span
    offsets = LARGEST[kind] - divided(greatest, scales)
    return narrow(divided(x, scales) + offsets, kind), _squeezed(scales, dims), _squeezed(offsets, dims)


@operator(
    "npu_dynamic_block_quant(Tensor x, *, float min_scale=0.0, str round_mode='rint', int dst_type=1, "
    "int row_block_size=1, int col_block_size=128, float dst_type_max=0.0) -> (Tensor y, Tensor scale)"
)
def npu_dynamic_block_quant(
    x: Tensor,
    *,
    min_scale: float,
    round_mode: str,
    dst_type: int,
    row_block_size: int,
    col_block_size: int,
    dst_type_max: float,
) -> tuple[Tensor, Tensor]:
    """Symmetric quantisation to int8 or FP8, with a scale for each tile."""
    kind = kind_of("npu_dynamic_block_quant", dst_type, torch.int8, ("int8", *FLOAT8))
    require(x.dim() in (2, 3), "x must be 2-D or 3-D, but has shape {}", x.shape)
    require(min(row_block_size, col_block_size) > 0 and min_scale >= 0, "sizes must be positive, and min_scale >= 0")
    maxima = mx.block_maxima(mx.block_maxima(x, -1, col_block_size), -2, row_block_size)
    scales = maxima.float().contiguous() / (dst_type_max or LARGEST[kind])
    if min_scale:  # it bounds the factor, which is the scale's reciprocal
        scales = scales.clamp(max=1 / min_scale)
    each = mx.spread(mx.spread(scales, -2, row_block_size, x.shape[-2]), -1, col_block_size, x.shape[-1])
    return narrow(divided(x.float(), each), kind, round_mode), scales


@operator(
    "npu_kronecker_quant(Tensor x, Tensor kronecker_p1, Tensor kronecker_p2, float? clip_ratio=None, "
    "int? dst_dtype=None, float? dst_type_max=None) -> (Tensor out, Tensor quant_scale)"
)
def npu_kronecker_quant(
    x: Tensor,
    kronecker_p1: Tensor,
    kronecker_p2: Tensor,
    clip_ratio: float | None,
    dst_dtype: int | None,
    dst_type_max: float | None,
) -> tuple[Tensor, Tensor]:
    """Quantises p1 @ x @ p2 for each token, to int4 or to MX FP4. `clip_ratio` shrinks the scales of int4."""
    kind = kind_of("npu_kronecker_quant", dst_dtype, torch.int32, ("int32", "int4", E2M1))
    ratio = 1 if clip_ratio is None else clip_ratio
    require(x.dim() == 3 and 0 < ratio <= 1, "x {} must be 3-D, and clip_ratio {} in (0, 1]", x.shape, ratio)
    rows = kernels.matmul(kronecker_p1, kernels.matmul(x, kronecker_p2, None, x.dtype), None, x.dtype)
    if kind == E2M1:
        return mx.quantise(rows.flatten(1), kind, scale_alg=2 if dst_type_max else 0, largest=dst_type_max)
    scales = rows.abs().amax((1, 2)).float() / (LARGEST["int4"] / ratio)
    return narrow(divided(rows.float(), scales[:, None, None]), "int4"), scales

"""An RMS norm, and the quantisation of its fp32 result."""

from collections.abc import Sequence

import torch
from torch import Tensor

from foothill._ops import kernels, mx
from foothill._ops.npu.namespace import operator
from foothill._ops.npu.quantization import ROW_KINDS, narrow, quantise_rows
from foothill._ops.registry import require
from foothill._ops.small_floats import FLOAT8, kind_of

_MX = "*, Tensor? beta=None, float epsilon=1e-06, int scale_alg=0, str round_mode='rint', int dst_type=296"


def _normed(x: Tensor, gamma: Tensor, beta: Tensor | None, epsilon: float) -> tuple[Tensor, Tensor]:
    values, rstd = kernels.rms_norm(x.float(), gamma.float(), epsilon)
    return values if beta is None else values + beta.reshape(gamma.shape), rstd


def _sum(x1: Tensor, x2: Tensor) -> Tensor:
    require(x1.shape == x2.shape and x1.dtype == x2.dtype, "x1 {} and x2 {} must be alike", x1.shape, x2.shape)
    return (x1.float() + x2).contiguous()


@operator(
    "npu_rms_norm_quant(Tensor x, Tensor gamma, Tensor beta, Tensor scale, Tensor offset, float epsilon=1e-06, *, "
    "int? dst_dtype=None) -> Tensor"
)
def npu_rms_norm_quant(
    x: Tensor, gamma: Tensor, beta: Tensor, scale: Tensor, offset: Tensor, epsilon: float, *, dst_dtype: int | None
) -> Tensor:
    """Quantises (rms_norm(x) + beta) * scale + offset."""
    kind = kind_of("npu_rms_norm_quant", dst_dtype, torch.int8, ROW_KINDS)
    return narrow(_normed(x, gamma.flatten(), beta, epsilon)[0] * scale + offset, kind)


@operator(
    "npu_add_rms_norm_quant(Tensor x1, Tensor x2, Tensor gamma, Tensor scales1, Tensor? zero_points1, "
    "Tensor? beta=None, Tensor? scales2=None, Tensor? zero_points2=None, *, int axis=-1, float epsilon=1e-06, "
    "bool div_mode=True, int? dst_type=None) -> (Tensor, Tensor, Tensor)"
)
def npu_add_rms_norm_quant(
    x1: Tensor,
    x2: Tensor,
    gamma: Tensor,
    scales1: Tensor,
    zero_points1: Tensor | None,
    beta: Tensor | None,
    scales2: Tensor | None,
    zero_points2: Tensor | None,
    *,
    epsilon: float,
    div_mode: bool,
    dst_type: int | None,
) -> tuple[Tensor, Tensor, Tensor]:
    """`add_rms_norm`, quantised with one or two sets of given scales."""
    kind = kind_of("npu_add_rms_norm_quant", dst_type, torch.int8, ("int8", *FLOAT8))
    total = _sum(x1, x2)
    normed, _ = _normed(total, gamma, beta, epsilon)

    def quantised(scales: Tensor, zero_points: Tensor | None) -> Tensor:
        values = normed / scales if div_mode else normed * scales
        return narrow(values if zero_points is None else values + zero_points, kind)

    first = quantised(scales1, zero_points1)
    if scales2 is None:
        kernels.leaves_undefined(1, torch.tensor(True, device="cpu"))
    return first, torch.zeros_like(first) if scales2 is None else quantised(scales2, zero_points2), total.to(x1.dtype)


@operator(
    "npu_add_rms_norm_dynamic_quant(Tensor x1, Tensor x2, Tensor gamma, *, Tensor? smooth_scale1=None, "
    "Tensor? smooth_scale2=None, Tensor? beta=None, float epsilon=1e-6, bool[2]? output_mask=None, int? y_dtype=None) "
    "-> (Tensor, Tensor, Tensor, Tensor, Tensor)"
)
def npu_add_rms_norm_dynamic_quant(
    x1: Tensor,
    x2: Tensor,
    gamma: Tensor,
    *,
    smooth_scale1: Tensor | None,
    smooth_scale2: Tensor | None,
    beta: Tensor | None,
    epsilon: float,
    output_mask: Sequence[bool] | None,
    y_dtype: int | None,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """`add_rms_norm`, then `dynamic_quant` once or twice. A result that is not asked for is empty."""
    kind = kind_of("npu_add_rms_norm_dynamic_quant", y_dtype, torch.int8, ROW_KINDS)
    require(output_mask or smooth_scale1 is not None or smooth_scale2 is None, "smooth_scale2 needs smooth_scale1")
    wanted = output_mask or (True, smooth_scale2 is not None)
    require(len(wanted) == 2 and any(wanted), "output_mask must have two flags and ask for a result")
    total = _sum(x1, x2)
    normed, _ = _normed(total, gamma, beta, epsilon)

    def quantised(smooth: Tensor | None, is_wanted: bool) -> tuple[Tensor, Tensor]:
        if not is_wanted:
            return narrow(normed.new_empty(0), kind), normed.new_empty(0)
        return quantise_rows(normed if smooth is None else normed * smooth, kind)

    (y1, scale1), (y2, scale2) = map(quantised, (smooth_scale1, smooth_scale2), wanted)
    return y1, y2, total.to(x1.dtype), scale1, scale2


@operator(f"npu_rms_norm_dynamic_mx_quant(Tensor x, Tensor gamma, {_MX}) -> (Tensor, Tensor, Tensor)")
def npu_rms_norm_dynamic_mx_quant(
    x: Tensor, gamma: Tensor, *, beta: Tensor | None, epsilon: float, scale_alg: int, round_mode: str, dst_type: int
) -> tuple[Tensor, Tensor, Tensor]:
    """`rms_norm`, then `dynamic_mx_quant`."""
    kind = kind_of("npu_rms_norm_dynamic_mx_quant", dst_type, x.dtype, mx.KINDS)
    normed, rstd = _normed(x, gamma, beta, epsilon)
    return *mx.quantise(normed.to(x.dtype), kind, -1, round_mode, scale_alg), rstd


@operator(
    f"npu_add_rms_norm_dynamic_mx_quant(Tensor x1, Tensor x2, Tensor gamma, {_MX}) -> (Tensor, Tensor, Tensor, Tensor)"
)
def npu_add_rms_norm_dynamic_mx_quant(
    x1: Tensor,
    x2: Tensor,
    gamma: Tensor,
    *,
    beta: Tensor | None,
    epsilon: float,
    scale_alg: int,
    round_mode: str,
    dst_type: int,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """`add_rms_norm`, then `dynamic_mx_quant`."""
    kind = kind_of("npu_add_rms_norm_dynamic_mx_quant", dst_type, x1.dtype, mx.KINDS)
    total = _sum(x1, x2)
    normed, rstd = _normed(total, gamma, beta, epsilon)
    values, scales = mx.quantise(normed.to(x1.dtype), kind, -1, round_mode, scale_alg)
    return values, total.to(x1.dtype), scales, rstd

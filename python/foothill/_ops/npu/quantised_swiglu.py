"""SwiGLU, and the quantisation of its result."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from foothill._ops import kernels, mx
from foothill._ops.npu.dynamic_quantization import owners
from foothill._ops.npu.namespace import operator
from foothill._ops.npu.quantization import narrow, quantise_rows
from foothill._ops.registry import require, unbuilt
from foothill._ops.small_floats import FLOAT4, FLOAT8, LARGEST, kind_of

_GLU = "int swiglu_mode=0, float clamp_limit=7.0, float glu_alpha=1.702, float glu_bias=1.0"
_ROUND_MODES = ("rint", "round", "floor")


def swiglu(x: Tensor, left: bool, mode: int = 0, limit: float = 0, alpha: float = 1, bias: float = 0) -> Tensor:
    """Modes 1 and 2 clamp the inputs, which alternate in 1. Mode 3 clamps the gate after its activation."""
    unbuilt(swiglu_mode=mode not in range(4))
    require(x.dim() >= 2 and x.shape[-1] % 2 == 0, "x must have rows of even length, but has shape {}", x.shape)
    x, half = x.float(), x.shape[-1] // 2
    gate, value = (x[..., ::2], x[..., 1::2]) if mode == 1 else (x[..., :half], x[..., half:])[:: 1 if left else -1]
    if mode == 0:
        return kernels.gated(gate, value, "silu")
    if mode == 3:
        return functional.silu(gate).clamp(max=limit) * value.clamp(-limit, limit)
    gate = gate.clamp(max=limit)
    return gate * torch.sigmoid(alpha * gate) * (value.clamp(-limit, limit) + bias)


class _Rows:
    """Spreads parameters that have a row, or one value, for each group."""

    def __init__(self, x: Tensor, group_index: Tensor | None, list_type: int) -> None:
        self._shape, self._count = x.shape[:-1], 1 if group_index is None else group_index.shape[0]
        ranks = (2, 1) if x.dim() == 2 else ()
        self._owners = None if group_index is None else owners(group_index, list_type, math.prod(self._shape), *ranks)

    def of(self, parameter: Tensor | None, default: int) -> Tensor | int:
        if parameter is None:
            return default
        if self._owners is None or self._count == 1:
            return parameter.flatten()
        require(parameter.shape[0] == self._count, "{} groups do not match shape {}", self._count, parameter.shape)
        return torch.unflatten(parameter.reshape(self._count, -1)[self._owners], 0, self._shape)


@operator(
    "npu_dequant_swiglu_quant(Tensor x, *, Tensor? weight_scale=None, Tensor? activation_scale=None, "
    "Tensor? bias=None, Tensor? quant_scale=None, Tensor? quant_offset=None, Tensor? group_index=None, "
    "bool activate_left=False, int quant_mode=0, int? dst_type=None, int? round_mode=None, int? activate_dim=None, "
    f"{_GLU}) -> (Tensor, Tensor)"
)
def npu_dequant_swiglu_quant(
    x: Tensor,
    *,
    weight_scale: Tensor | None,
    activation_scale: Tensor | None,
    bias: Tensor | None,
    quant_scale: Tensor | None,
    quant_offset: Tensor | None,
    group_index: Tensor | None,
    activate_left: bool,
    quant_mode: int,
    dst_type: int | None,
    round_mode: int | None,
    activate_dim: int | None,
    swiglu_mode: int,
    clamp_limit: float,
    glu_alpha: float,
    glu_bias: float,
) -> tuple[Tensor, Tensor]:
    """Scales the sums of an integer product, applies SwiGLU or a clamped form of it, and quantises: by token, or with
    given scales."""
    kind = kind_of("npu_dequant_swiglu_quant", dst_type, torch.int8, ("int8", *FLOAT8, *FLOAT4))
    unbuilt(activate_dim=activate_dim not in (None, -1, x.dim() - 1), round_mode=round_mode not in (None, 0, 1, 2))
    require(quant_mode in (0, 1), "quant_mode must be 0 or 1, but is {}", quant_mode)
    require(x.is_floating_point() or weight_scale is not None, "an int32 x needs weight_scale")
    rows, is_late = _Rows(x, group_index, 1), bias is not None and bias.is_floating_point()
    values = (x if is_late else x + rows.of(bias, 0)).float() * rows.of(weight_scale, 1)
    if activation_scale is not None:
        values = values * activation_scale.reshape(*x.shape[:-1], 1)
    values = values + rows.of(bias, 0) if is_late else values
    values = swiglu(values, activate_left, swiglu_mode, clamp_limit, glu_alpha, glu_bias)
    if quant_mode:
        return quantise_rows(values * rows.of(quant_scale, 1), kind, 0, _ROUND_MODES[round_mode or 0])
    values = values / rows.of(quant_scale, 1) + rows.of(quant_offset, 0)
    return narrow(values, kind, _ROUND_MODES[round_mode or 0]), values.new_zeros(x.shape[:-1])


@operator(
    "npu_swiglu_quant(Tensor x, *, Tensor? smooth_scales=None, Tensor? offsets=None, Tensor? group_index=None, "
    "bool activate_left=False, int quant_mode=0, int group_list_type=0, ScalarType? dst_type=None) -> (Tensor, Tensor)"
)
def npu_swiglu_quant(
    x: Tensor,
    *,
    smooth_scales: Tensor | None,
    offsets: Tensor | None,
    group_index: Tensor | None,
    activate_left: bool,
    quant_mode: int,
    group_list_type: int,
    dst_type: torch.dtype | None,
) -> tuple[Tensor, Tensor]:
    """SwiGLU times smoothing scales, as int8: with offsets, or by token. Its scales are those that it multiplied by."""
    unbuilt(dst_type=dst_type not in (None, torch.int8))
    require(quant_mode in (0, 1), "quant_mode must be 0 or 1, but is {}", quant_mode)
    rows = _Rows(x, group_index, group_list_type)
    values = swiglu(x, activate_left) * rows.of(smooth_scales, 1)
    if not quant_mode:
        return narrow(values + rows.of(offsets, 0), "int8"), values.new_zeros(x.shape[:-1])
    return quantise_rows(values, "int8")[0], LARGEST["int8"] / values.abs().amax(-1)


@operator(
    "npu_swiglu_mx_quant(Tensor x, *, Tensor? group_index=None, int activate_dim=-1, bool activate_left=False, "
    f"{_GLU}, int group_mode=0, int axis=-1, int dst_type=296, str round_mode='rint', int scale_alg=0, "
    "float max_dtype_value=0) -> (Tensor, Tensor)"
)
def npu_swiglu_mx_quant(
    x: Tensor,
    *,
    group_index: Tensor | None,
    activate_dim: int,
    activate_left: bool,
    swiglu_mode: int,
    clamp_limit: float,
    glu_alpha: float,
    glu_bias: float,
    axis: int,
    dst_type: int,
    round_mode: str,
    scale_alg: int,
    max_dtype_value: float,
) -> tuple[Tensor, Tensor]:
    """SwiGLU or a clamped form of it, then `dynamic_mx_quant`. With groups, only along the last axis."""
    kind = kind_of("npu_swiglu_mx_quant", dst_type, x.dtype, mx.KINDS)
    values = swiglu(x.movedim(activate_dim, -1), activate_left, swiglu_mode, clamp_limit, glu_alpha, glu_bias)
    if group_index is not None:
        unbuilt(group_index=x.dim() != 2 or axis % 2 == 0 or activate_dim % 2 == 0)
        owners(group_index, 1, x.shape[0], 2, 3)
    values = values.movedim(-1, activate_dim).to(x.dtype)
    return mx.quantise(values, kind, axis, round_mode, scale_alg, max_dtype_value)

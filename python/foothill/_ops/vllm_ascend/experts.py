"""The first half of a quantised expert: a product, SwiGLU, and quantisation by token."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from foothill._ops.npu import quantised_swiglu
from foothill._ops.npu.grouped_fusions import Experts
from foothill._ops.npu.matmuls import is_w4a8, kinds_of
from foothill._ops.npu.namespace import DEFAULTS
from foothill._ops.npu.quantization import quantise_rows
from foothill._ops.registry import require, unbuilt
from foothill._ops.vllm_ascend.namespace import operator

_CLAMPED = 2  # torch_npu's swiglu_mode for halves that are clamped; the plugin's is 1
_REST = (
    "Tensor x_scale, Tensor group_list, *, Tensor? bias=None, Tensor? offset=None, float swiglu_limit=0.0) "
    "-> (Tensor output, Tensor output_scale, Tensor output_offset)"
)


@operator(
    "grouped_matmul_swiglu_quant_v2(Tensor x, Tensor[] weight, Tensor[] weight_scale, Tensor x_scale, "
    "Tensor group_list, Tensor? smooth_scale=None, Tensor[]? weight_assist_matrix=None, Tensor? bias=None, "
    "int? dequant_mode=0, int? dequant_dtype=0, int? quant_mode=0, int? quant_dtype=0, bool transpose_weight=False, "
    "int group_list_type=0, int[2] tuning_config=[], float swiglu_limit=0.0) -> (Tensor output, Tensor output_scale)"
)
def grouped_matmul_swiglu_quant_v2(
    x: Tensor,
    weight: list[Tensor],
    weight_scale: list[Tensor],
    x_scale: Tensor,
    group_list: Tensor,
    weight_assist_matrix: list[Tensor] | None = None,
    dequant_mode: int | None = 0,
    group_list_type: int = 0,
    tuning_config: Sequence[int] = (),
    swiglu_limit: float = 0,
) -> tuple[Tensor, Tensor]:
    """As torch_npu's for int8 and int4 weights. A positive `swiglu_limit` clamps the inputs of SwiGLU."""
    unbuilt(dequant_mode=dequant_mode not in (None, 0, 1))
    require(weight and weight_scale, "weight and weight_scale must not be empty")
    kinds = kinds_of("_C_ascend::grouped_matmul_swiglu_quant_v2", x, weight[0], None, None, None, None)

    def activate(values: Tensor, _: int) -> Tensor:
        return quantised_swiglu.swiglu(values, True, _CLAMPED if swiglu_limit > 0 else 0, swiglu_limit)

    experts = Experts(weight, weight_scale, weight_assist_matrix, kinds)
    return quantise_rows(experts.apply(x, x_scale, group_list, group_list_type, activate), "int8")


@operator(
    f"grouped_matmul_swiglu_quant_weight_nz_tensor_list(Tensor x, Tensor[] weight, Tensor[] weight_scale, {_REST}"
)
def grouped_matmul_swiglu_quant_weight_nz_tensor_list(
    x: Tensor,
    weight: list[Tensor],
    weight_scale: list[Tensor],
    x_scale: Tensor,
    group_list: Tensor,
    swiglu_limit: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """The first version, with a tensor for each expert."""
    values, scales = grouped_matmul_swiglu_quant_v2(
        x, weight, weight_scale, x_scale, group_list, swiglu_limit=swiglu_limit
    )
    return values, scales, torch.zeros_like(scales)


@operator(f"grouped_matmul_swiglu_quant(Tensor x, Tensor weight, Tensor weight_scale, {_REST}")
@operator(f"grouped_matmul_swiglu_quant_weight_nz(Tensor x, Tensor weight, Tensor weight_scale, {_REST}")
def grouped_matmul_swiglu_quant(
    x: Tensor,
    weight: Tensor,
    weight_scale: Tensor,
    x_scale: Tensor,
    group_list: Tensor,
    bias: Tensor | None,
    swiglu_limit: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """The first version. `bias` is for int4 weights, and the third result is unused."""
    unbuilt(bias=bias is not None and not is_w4a8(x, weight))
    shift = None if bias is None else [bias]
    values, scales = grouped_matmul_swiglu_quant_v2(
        x, [weight], [weight_scale], x_scale, group_list, shift, swiglu_limit=swiglu_limit
    )
    return values, scales, scales.new_zeros(())


@operator(
    "npu_dequant_swiglu_quant(Tensor x, *, Tensor? weight_scale=None, Tensor? activation_scale=None, "
    "Tensor? bias=None, Tensor? quant_scale=None, Tensor? quant_offset=None, Tensor? group_index=None, "
    "bool activate_left=True, int quant_mode=0, int swiglu_mode=0, float clamp_limit=0.0, float glu_alpha=1.0, "
    "float glu_bias=0.0) -> (Tensor y, Tensor scale)",
    takes=(
        *("x", "weight_scale", "activation_scale", "bias", "quant_scale", "quant_offset", "group_index"),
        *("activate_left", "quant_mode", "swiglu_mode", "clamp_limit", "glu_alpha", "glu_bias"),
    ),
)
def npu_dequant_swiglu_quant(swiglu_mode: int, clamp_limit: float, **given: Any) -> tuple[Tensor, Tensor]:
    """As torch_npu's, but `swiglu_mode=1` takes the two halves, and a limit of 0 clamps nothing."""
    unbuilt(swiglu_mode=swiglu_mode not in (0, 1))
    own: dict[str, Any] = {
        "swiglu_mode": _CLAMPED * swiglu_mode,
        "clamp_limit": clamp_limit if clamp_limit > 0 else torch.inf,
    }
    function = quantised_swiglu.npu_dequant_swiglu_quant
    return function(**DEFAULTS[function] | given | own)

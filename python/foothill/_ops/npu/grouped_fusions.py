"""Grouped products, with the step before or after them."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from foothill._ops import kernels, mx
from foothill._ops.npu.groups import busy_groups, is_stacked, join, split_depth
from foothill._ops.npu.matmuls import integer_product, is_w4a8, kinds_of, scaled_product, sized, w4a8_product
from foothill._ops.npu.namespace import DEFAULTS, operator
from foothill._ops.npu.quantised_swiglu import swiglu
from foothill._ops.npu.quantization import divided, narrow, quantise_rows
from foothill._ops.registry import dtype_of, require, unbuilt
from foothill._ops.small_floats import FLOAT8, LARGEST, kind_of

_MX_MODE = 2


@dataclasses.dataclass(frozen=True)
class Experts:
    """Quantised weights, in a list or stacked as its one entry."""

    weight: list[Tensor]
    scale: list[Tensor]
    shift: list[Tensor] | None  # for int4
    kinds: Any

    def apply(
        self,
        x: Tensor,
        x_scale: Tensor,
        group_list: Tensor,
        list_type: int | None,
        activate: Callable[[Tensor, int], Tensor],
        scale_rank: int = 1,
    ) -> Tensor:
        """Each group's product, through `activate`. The operator's results are these and their scales."""
        require(x_scale.shape[:1] == x.shape[:1], "x_scale {} does not match x {}", x_scale.shape, x.shape)
        weight = self.weight
        if is_stacked(weight) and list_type != 2:  # the list may leave out the last experts
            weight = [weight[0][: group_list.shape[0]]]

        def pick(tensors: list[Tensor], group: int) -> Tensor:
            return tensors[0][group] if is_stacked(weight) else tensors[group]

        def product(group: int, part: slice) -> Tensor:
            matrix, scale = pick(weight, group), pick(self.scale, group)
            if matrix.dim() == 4:  # the tiles of FRACTAL_NZ, spelled out
                matrix = matrix.permute(1, 2, 0, 3).flatten(2).flatten(0, 1)
            if is_w4a8(x, matrix):
                shift = pick(self.shift, group) if self.shift else None
                return activate(w4a8_product(x[part], matrix, torch.float32, scale, shift, x_scale[part]), group)
            values = scaled_product(x[part], matrix, torch.float32, scale, None, x_scale[part], None, self.kinds)
            return activate(values, group)

        return join(busy_groups(x, weight, group_list, list_type, 2, scale_rank), x.shape[0], product)


@operator(
    "npu_grouped_matmul_swiglu_quant_v2(Tensor x, Tensor[] weight, Tensor[] weight_scale, Tensor x_scale, "
    "Tensor group_list, *, Tensor? smooth_scale=None, Tensor[]? weight_assist_matrix=None, Tensor? bias=None, "
    "int? dequant_mode=0, int? dequant_dtype=6, int? quant_mode=0, int? quant_dtype=1, int? group_list_type=0, "
    "int[]? tuning_config=None, int? x_dtype=None, int? weight_dtype=None, int? weight_scale_dtype=None, "
    "int? x_scale_dtype=None) -> (Tensor, Tensor)"
)
def npu_grouped_matmul_swiglu_quant_v2(
    x: Tensor,
    weight: list[Tensor],
    weight_scale: list[Tensor],
    x_scale: Tensor,
    group_list: Tensor,
    *,
    smooth_scale: Tensor | None,
    weight_assist_matrix: list[Tensor] | None,
    dequant_mode: int | None,
    dequant_dtype: int | None,
    quant_mode: int | None,
    quant_dtype: int | None,
    group_list_type: int | None,
    tuning_config: Sequence[int] | None,
    x_dtype: int | None,
    weight_dtype: int | None,
    weight_scale_dtype: int | None,
    x_scale_dtype: int | None,
) -> tuple[Tensor, Tensor]:
    """A quantised `grouped_matmul`, SwiGLU, and quantisation by token or to an MX format."""
    op, is_mx = "npu_grouped_matmul_swiglu_quant_v2", _MX_MODE in (dequant_mode, quant_mode)
    unbuilt(quant_mode=quant_mode not in (None, 0, _MX_MODE))
    require(weight and weight_scale, "weight and weight_scale must not be empty")
    kinds = kinds_of(op, x, weight[0], x_dtype, weight_dtype, weight_scale_dtype, x_scale_dtype)
    kind = kind_of(op, quant_dtype or None, torch.int8, mx.KINDS if is_mx else ("int8", *FLOAT8))
    between = dtype_of(dequant_dtype, torch.float32, kernels.FLOATS, "dequant_dtype")

    def activate(values: Tensor, group: int) -> Tensor:
        values = swiglu(values.to(between), left=True)
        return values if smooth_scale is None else values * smooth_scale[group]

    experts = Experts(weight, weight_scale, weight_assist_matrix, kinds)
    values = experts.apply(x, x_scale, group_list, group_list_type, activate, 3 if is_mx else 1)
    return mx.quantise(values.bfloat16(), kind) if is_mx else quantise_rows(values, kind)


@operator(
    "npu_grouped_matmul_swiglu_quant(Tensor x, Tensor weight, Tensor group_list, Tensor weight_scale, Tensor x_scale, "
    "*, Tensor? bias=None, Tensor? offset=None) -> (Tensor, Tensor, Tensor)"
)
def npu_grouped_matmul_swiglu_quant(
    x: Tensor, weight: Tensor, group_list: Tensor, weight_scale: Tensor, x_scale: Tensor, *, bias: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    """The second version's int8 modes. `bias` is for int4 weights, and the third result is unused."""
    unbuilt(bias=bias is not None and not is_w4a8(x, weight))
    options = DEFAULTS[npu_grouped_matmul_swiglu_quant_v2].copy()
    options["weight_assist_matrix"] = None if bias is None else [bias]
    values, scales = npu_grouped_matmul_swiglu_quant_v2(x, [weight], [weight_scale], x_scale, group_list, **options)
    return values, scales, scales.new_zeros(())


_DEQUANT = (
    "*, Tensor? bias=None, Tensor? x_scale=None, Tensor? x_offset=None, Tensor? smooth_scale=None, "
    "str? quant_mode='pertoken') -> Tensor"
)


def _quantised_input(x: Tensor, scale: Tensor | None, smooth: Tensor | None, mode: str | None) -> tuple[Tensor, Tensor]:
    unbuilt(quant_mode=mode not in (None, "pertoken", "pertensor"))
    require(x.dim() == 2, "x must be 2-D, but has shape {}", x.shape)
    values = x.float() if smooth is None else x.float() * smooth
    if scale is None:
        scale = values.abs().amax((0, 1) if mode == "pertensor" else 1).flatten() / LARGEST["int8"]
    scale = sized(scale, "x_scale", x.shape[0], 1).float().expand(x.shape[0])
    return narrow(divided(values, scale[:, None]), "int8"), scale


@operator(f"npu_quant_matmul_dequant(Tensor x, Tensor quantized_weight, Tensor weight_scale, {_DEQUANT}")
def npu_quant_matmul_dequant(
    x: Tensor,
    quantized_weight: Tensor,
    weight_scale: Tensor,
    *,
    x_scale: Tensor | None,
    smooth_scale: Tensor | None,
    quant_mode: str | None,
) -> Tensor:
    """Quantises x to int8, and multiplies it by the transpose of an int8 weight."""
    rows, scales = _quantised_input(x, x_scale, smooth_scale, quant_mode)
    return integer_product(rows, quantized_weight.mT, x.dtype, weight_scale, None, scales, None)


@operator(
    "npu_quant_grouped_matmul_dequant(Tensor x, Tensor quantized_weight, Tensor weight_scale, Tensor group_list, "
    + _DEQUANT
)
def npu_quant_grouped_matmul_dequant(
    x: Tensor,
    quantized_weight: Tensor,
    weight_scale: Tensor,
    group_list: Tensor,
    *,
    x_scale: Tensor | None,
    smooth_scale: Tensor | None,
    quant_mode: str | None,
) -> Tensor:
    """`quant_matmul_dequant` with a weight for each group of rows."""
    rows, scales = _quantised_input(x, x_scale, smooth_scale, quant_mode)

    def product(group: int, part: slice) -> Tensor:
        matrix = quantized_weight[group].mT
        return integer_product(rows[part], matrix, x.dtype, weight_scale[group], None, scales[part], None)

    return join(busy_groups(x, [quantized_weight], group_list, 0, 2), x.shape[0], product)


def _accumulate(target: Tensor, products: Tensor) -> Tensor:
    fits = target.numel() == products.numel() and target.shape[-1] == products.shape[-1]
    require(fits, "cannot add products of shape {} to shape {}", products.shape, target.shape)
    return target.add_(products.view(target.shape))


_ADD = (
    "Tensor x, Tensor weight, Tensor group_list, *, bool transpose_x=True, bool transpose_weight=False, "
    "int group_type=2, int? group_list_type=0"
)


@operator(f"npu_grouped_matmul_add_(Tensor(a!) self, {_ADD}) -> Tensor(a!)")
def npu_grouped_matmul_add_(
    self: Tensor, x: Tensor, weight: Tensor, group_list: Tensor, *, group_list_type: int | None
) -> Tensor:
    """Adds each group's part of the transpose of x, times its part of the weight, to an fp32 gradient."""
    return _accumulate(self, split_depth(x.mT, weight, group_list, group_list_type))


@operator(f"npu_grouped_matmul_add(Tensor self, {_ADD}) -> Tensor")
def npu_grouped_matmul_add(
    self: Tensor, x: Tensor, weight: Tensor, group_list: Tensor, *, group_list_type: int | None
) -> Tensor:
    """`grouped_matmul_add_` on a copy."""
    return npu_grouped_matmul_add_(self.clone(), x, weight, group_list, group_list_type=group_list_type)


@operator(
    "npu_add_quant_gmm_(Tensor(a!) self, Tensor x1, Tensor x2, Tensor x2_scale, Tensor group_list, *, "
    "Tensor? x1_scale=None, int? group_list_type=0, int[]? group_sizes=None, int? x1_dtype=None, int? x2_dtype=None, "
    "int? x1_scale_dtype=None, int? x2_scale_dtype=None) -> Tensor(a!)"
)
def npu_add_quant_gmm_(
    self: Tensor,
    x1: Tensor,
    x2: Tensor,
    x2_scale: Tensor,
    group_list: Tensor,
    *,
    x1_scale: Tensor | None,
    group_list_type: int | None,
    x1_dtype: int | None,
    x2_dtype: int | None,
    x1_scale_dtype: int | None,
    x2_scale_dtype: int | None,
) -> Tensor:
    """Adds an FP8 `grouped_matmul` along the depth to an fp32 gradient."""
    kinds = kinds_of("npu_add_quant_gmm_", x1, x2, x1_dtype, x2_dtype, x1_scale_dtype, x2_scale_dtype)
    return _accumulate(self, split_depth(x1, x2, group_list, group_list_type, (x1_scale, x2_scale), kinds))

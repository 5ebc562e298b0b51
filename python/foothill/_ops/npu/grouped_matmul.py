"""One matmul for each expert, in one launch."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from foothill._ops import kernels
from foothill._ops.dtypes import NUMBERS
from foothill._ops.npu.groups import busy_groups, count_of, groups_of, is_stacked, join, split_depth, w4a8_shift
from foothill._ops.npu.matmuls import (
    is_mx,
    is_w4a8,
    kinds_of,
    result_dtype,
    scaled_product,
    w4a8_product,
    weight_product,
)
from foothill._ops.npu.namespace import DEFAULTS, operator
from foothill._ops.registry import has_values, require, unbuilt
from foothill._ops.small_floats import FLOAT8, SMALL_FLOATS

_ACTIVATIONS: dict[int, Callable[[Tensor], Tensor]] = {
    1: torch.relu,
    2: functools.partial(functional.gelu, approximate="tanh"),
    4: lambda x: x * torch.sigmoid(1.702 * x),
    5: functional.silu,
}
_SHARED = (
    "(Tensor[] x, Tensor[] weight, *, Tensor[]? bias=None, Tensor[]? scale=None, Tensor[]? offset=None, "
    "Tensor[]? antiquant_scale=None, Tensor[]? antiquant_offset=None, Tensor[]? per_token_scale=None, "
    "{}? group_list=None, Tensor[]? activation_input=None, Tensor[]? activation_quant_scale=None, "
    "Tensor[]? activation_quant_offset=None, int? split_item=0, int? group_type=None, int? group_list_type=0, "
    "int? act_type=0, "
)


@operator(
    f"npu_grouped_matmul{_SHARED.format('Tensor')}SymInt[]? tuning_config=None, int? output_dtype=None, "
    "int? x_dtype=None, int? weight_dtype=None, int? scale_dtype=None, int? per_token_scale_dtype=None) -> Tensor[]"
)
def npu_grouped_matmul(
    x: list[Tensor],
    weight: list[Tensor],
    *,
    bias: list[Tensor] | None,
    scale: list[Tensor] | None,
    offset: list[Tensor] | None,
    antiquant_scale: list[Tensor] | None,
    antiquant_offset: list[Tensor] | None,
    per_token_scale: list[Tensor] | None,
    group_list: Tensor | Sequence[int] | None,
    split_item: int | None,
    group_type: int | None,
    group_list_type: int | None,
    act_type: int | None,
    tuning_config: Sequence[int] | None,
    output_dtype: int | None,
    x_dtype: int | None,
    weight_dtype: int | None,
    scale_dtype: int | None,
    per_token_scale_dtype: int | None,
) -> list[Tensor]:
    """A product for each group of rows, or of the depth. It has the modes of `quant_matmul` and
    `weight_quant_batchmatmul`, and an optional activation."""
    require(group_type is not None or not isinstance(group_list, Tensor), "a tensor as group_list needs a group_type")
    unbuilt(
        act_type=act_type and (act_type not in _ACTIVATIONS or group_type == 2),
        group_type=group_type not in (None, -1, 0, 2),
        split_item=split_item not in (None, 0, 1, 2, 3),
    )
    require(x and weight, "x and weight must not be empty")
    for matrix in [] if scale or antiquant_scale else weight:
        require(matrix.dtype == x[0].dtype, "x is {} but weight is {}, without a scale", x[0].dtype, matrix.dtype)
    kinds = kinds_of("npu_grouped_matmul", x[0], weight[0], x_dtype, weight_dtype, scale_dtype, per_token_scale_dtype)
    dtype, is_joined, count = result_dtype(output_dtype, x[0], kinds[0]), split_item in (2, 3), count_of(weight)
    unbuilt(act_type=act_type and not dtype.is_floating_point)
    if group_type == 2:
        unbuilt(group_type=len(x) > 1 or len(weight) > 1 or bias or offset or antiquant_scale)
        scales = per_token_scale[0] if per_token_scale else None, scale[0] if scale else None
        products = split_depth(x[0], weight[0], group_list, group_list_type, scales, kinds).to(dtype)
        return [products] if is_joined else [product.clone() for product in products]

    is_quantised = kinds[0] in SMALL_FLOATS or not x[0].is_floating_point()
    if not is_quantised:
        unbuilt(scale=scale, per_token_scale=per_token_scale, offset=offset)
    if is_w4a8(x[0], weight[0]):
        for rows in x:
            kernels.overwrites(rows)

    def pick(tensors: list[Tensor] | None, group: int) -> Any:
        if not tensors:
            return None
        each = tensors[0] if is_stacked(weight) else tensors
        require(len(each) == count, "a list has {} entries for {} groups", len(each), count)
        return each[group]

    def plain_product(rows: Tensor, group: int, per_token: Tensor | None, dtype: torch.dtype) -> Tensor:
        matrix, addend, factors = pick(weight, group), pick(bias, group), pick(scale or antiquant_scale, group)
        if is_w4a8(rows, matrix):
            return w4a8_product(rows, matrix, dtype, factors, w4a8_shift(rows, addend, pick(offset, group)), per_token)
        if is_quantised:
            return scaled_product(rows, matrix, dtype, factors, pick(offset, group), per_token, addend, kinds)
        if factors is not None:
            size = -(-rows.shape[-1] // factors.shape[0]) if factors.dim() == 2 and not is_mx(factors) else 0
            return weight_product(rows, matrix, dtype, factors, pick(antiquant_offset, group), addend, size, kinds[1])
        return kernels.matmul(rows, matrix, addend, dtype)

    def product(rows: Tensor, group: int, per_token: Tensor | None) -> Tensor:
        if not act_type:
            return plain_product(rows, group, per_token, dtype)
        return _ACTIVATIONS[act_type](plain_product(rows, group, per_token, torch.float32)).to(dtype)

    def part_of(group: int, part: slice) -> Tensor:
        if not per_token_scale:
            return product(x[0][part], group, None)
        (scales,) = per_token_scale
        if scales.shape[0] == x[0].shape[0]:
            return product(x[0][part], group, scales[part])
        fits = kinds[0] in FLOAT8 and scales.numel() == count
        require(fits, "per_token_scale must have {} rows, but has shape {}", x[0].shape[0], scales.shape)
        return product(x[0][part], group, scales[group].flatten())

    if len(x) > 1 or (group_list is None and count == 1):
        require(len(x) == count, "there are {} inputs for {} weights", len(x), count)
        outputs = [
            product(rows, group, per_token_scale[group] if per_token_scale else None) for group, rows in enumerate(x)
        ]
        return [torch.cat(outputs)] if is_joined else outputs
    if not is_joined:
        knows_shapes = has_values(x[0]) or not isinstance(group_list, Tensor)
        require(knows_shapes, "the shapes of separate outputs depend on the values of group_list; use split_item=2")
        require(x[0].dim() == 2, "x must be 2-D to be split, but has shape {}", x[0].shape)
        return [part_of(*each) for each in groups_of(group_list, group_list_type or 0, count, x[0].shape[0])]
    groups = busy_groups(x[0], weight, group_list, group_list_type, 2)
    if is_quantised or antiquant_scale or act_type or not has_values(x[0]):
        return [join(groups, x[0].shape[0], part_of)]
    part_of(0, slice(0))  # for its checks
    indices, ends = [group for group, _ in groups], [part.stop for _, part in groups]
    return [kernels.native.grouped_matmul(x[0], weight, bias or [], indices, ends, dtype)]


@operator(f"npu_grouped_matmul.List{_SHARED.format('SymInt[]')}ScalarType? output_dtype=None) -> Tensor[]")
def _with_integers(
    x: list[Tensor],
    weight: list[Tensor],
    *,
    bias: list[Tensor] | None,
    scale: list[Tensor] | None,
    offset: list[Tensor] | None,
    antiquant_scale: list[Tensor] | None,
    antiquant_offset: list[Tensor] | None,
    group_list: Sequence[int] | None,
    split_item: int | None,
    group_type: int | None,
    group_list_type: int | None,
    output_dtype: torch.dtype | None,
) -> list[Tensor]:
    given = DEFAULTS[npu_grouped_matmul] | locals()
    given["output_dtype"] = output_dtype and NUMBERS[str(output_dtype).removeprefix("torch.")]
    return npu_grouped_matmul(**given)

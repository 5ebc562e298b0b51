"""One matmul for each expert, in one launch."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from foothill._ops import kernels
from foothill._ops.npu.matmuls import QUANTISED_OUTPUTS, dequantised, integer_product, is_w4a8, sized, w4a8_product
from foothill._ops.npu.namespace import operator
from foothill._ops.registry import dtype_of, has_values, is_known, require, unbuilt


def groups_of(group_list: Any, list_type: int, count: int, total: int) -> list[tuple[int, slice]]:
    """Each group's weight, and its part of the split dimension."""
    unbuilt(group_list_type=list_type not in (0, 1, 2))
    require(group_list is not None, "group_list is needed to split a single tensor")
    if not is_known(group_list) and not group_list.any():  # skipped, so every group gets its share
        return [(group, slice(total * group // count, total * (group + 1) // count)) for group in range(count)]
    numbers = group_list.tolist() if isinstance(group_list, Tensor) else list(group_list)
    if list_type == 2:
        require(
            all(isinstance(pair, list) and len(pair) == 2 for pair in numbers),
            "group_list must hold (group, count) pairs",
        )
        groups, numbers = [pair[0] for pair in numbers], [pair[1] for pair in numbers]
    else:
        require(len(numbers) == count, "group_list has {} entries for {} groups", len(numbers), count)
        groups = list(range(count))
    ends = [0, *(numbers if list_type == 0 else itertools.accumulate(numbers))]
    is_sound = ends == sorted(ends) and ends[-1] <= total and all(0 <= group < count for group in groups)
    require(is_sound, "group_list {} does not divide {} rows among {} groups", group_list, total, count)
    return [(group, slice(*span)) for group, span in zip(groups, itertools.pairwise(ends), strict=True)]


def _split_depth(x: Tensor, weight: Tensor, group_list: Any, list_type: int) -> Tensor:
    output = x.new_zeros((len(group_list), x.shape[0], weight.shape[1]))
    for group, part in groups_of(group_list, list_type, len(group_list), x.shape[1]) if has_values(x) else []:
        output[group] += kernels.matmul(x[:, part], weight[part], None, x.dtype)
    return output


_SCHEMA = (
    "npu_grouped_matmul(Tensor[] x, Tensor[] weight, *, Tensor[]? bias=None, Tensor[]? scale=None, "
    "Tensor[]? offset=None, Tensor[]? antiquant_scale=None, Tensor[]? antiquant_offset=None, "
    "Tensor[]? per_token_scale=None, Tensor? group_list=None, int? split_item=0, int? group_type=None, "
    "int? group_list_type=0, int? act_type=0, int? output_dtype=None, SymInt[]? tuning_config=None, "
    "Tensor[]? activation_input=None, Tensor[]? activation_quant_scale=None, "
    "Tensor[]? activation_quant_offset=None) -> Tensor[]"
)


@operator(_SCHEMA)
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
    group_list: Tensor | None,
    split_item: int | None,
    group_type: int | None,
    group_list_type: int | None,
    act_type: int | None,
    output_dtype: int | None,
    tuning_config: Sequence[int] | None,
) -> list[Tensor]:
    unbuilt(
        act_type=act_type,
        group_type=group_type not in (None, -1, 0, 2),
        split_item=split_item not in (None, 0, 1, 2, 3),
    )
    require(x and weight, "x and weight must not be empty")
    joined = split_item in (2, 3)
    if group_type == 2:
        unbuilt(group_type=len(x) > 1 or len(weight) > 1 or bias or scale or antiquant_scale or group_list is None)
        products = _split_depth(x[0], weight[0], group_list, group_list_type or 0)
        return [products] if joined else [product.clone() for product in products]

    stacked = len(weight) == 1 and weight[0].dim() == 3
    count = weight[0].shape[0] if stacked else len(weight)
    integers = not x[0].is_floating_point()
    dtype = dtype_of(
        output_dtype,
        x[0].dtype if not integers else torch.int8,
        QUANTISED_OUTPUTS if integers else kernels.FLOATS,
        "output_dtype",
    )
    unbuilt(
        scale=scale and not integers, per_token_scale=per_token_scale and not integers, offset=offset and not integers
    )

    if is_w4a8(x[0], weight[0]):
        for rows in x:
            kernels.overwrites(rows)
        if per_token_scale:  # it may be a column
            per_token_scale = [each.flatten() for each in per_token_scale]

    def pick(tensors: list[Tensor] | None, group: int) -> Any:
        if not tensors:
            return None
        each = tensors[0] if stacked else tensors
        require(len(each) == count, "a list has {} entries for {} groups", len(each), count)
        return each[group]

    def product(rows: Tensor, group: int, per_token: Tensor | None) -> Tensor:
        matrix = pick(weight, group)
        if is_w4a8(rows, matrix):
            unbuilt(offset=offset)
            return w4a8_product(rows, matrix, dtype, pick(scale, group), pick(bias, group), per_token)
        if integers:
            return integer_product(
                rows, matrix, dtype, pick(scale, group), pick(offset, group), per_token, pick(bias, group)
            )
        if antiquant_scale:
            factors, depth = pick(antiquant_scale, group), rows.shape[-1]
            group_size = -(-depth // factors.shape[0]) if factors.dim() == 2 else 0
            matrix = dequantised(matrix, depth, factors, pick(antiquant_offset, group), group_size)
        else:
            require(
                matrix.dtype == rows.dtype,
                "x is {} but weight is {}, and there is no antiquant_scale",
                rows.dtype,
                matrix.dtype,
            )
        return kernels.matmul(rows, matrix, pick(bias, group), dtype)

    if len(x) > 1 or (group_list is None and count == 1):
        require(len(x) == count, "there are {} inputs for {} weights", len(x), count)
        outputs = [
            product(rows, group, per_token_scale[group] if per_token_scale else None) for group, rows in enumerate(x)
        ]
        return [torch.cat(outputs)] if joined else outputs

    def part_of(group: int, part: slice) -> Tensor:
        return product(
            x[0][part],
            group,
            sized(per_token_scale[0], "per_token_scale", x[0].shape[0])[part] if per_token_scale else None,
        )

    require(x[0].dim() == 2, "x must be 2-D to be split, but has shape {}", x[0].shape)
    if not has_values(x[0]) and isinstance(group_list, Tensor):
        require(joined, "the shapes of separate outputs depend on the values of group_list; use split_item=2")
        return [part_of(0, slice(None))]
    groups = groups_of(group_list, group_list_type or 0, count, x[0].shape[0])
    if not joined:
        return [part_of(*group) for group in groups]
    used = [(group, part) for group, part in groups if part.stop > part.start]
    nothing = part_of(0, slice(0))
    if has_values(x[0]) and not (integers or antiquant_scale):
        indices, ends = [group for group, _ in used], [part.stop for _, part in used]
        output = kernels.native.grouped_matmul(x[0], weight, bias or [], indices, ends, dtype)
    else:
        output = nothing.new_zeros((x[0].shape[0], nothing.shape[1]))
        for group, part in used:
            output[part] = part_of(group, part)
    if has_values(x[0]) and (end := max((part.stop for _, part in used), default=0)) < x[0].shape[0]:
        kernels.leaves_undefined(0, (torch.arange(x[0].shape[0], device="cpu") >= end)[:, None])
    if stacked and has_values(x[0]) and count:
        kernels.native.touches_only(
            weight[0][0], torch.tensor([group * weight[0].stride(0) for group, _ in used], device="cpu")
        )
    return [output]


# The same operator, with group_list as a list of integers.
operator(_SCHEMA.replace("(", ".List(", 1).replace("Tensor? group_list", "SymInt[]? group_list"))(npu_grouped_matmul)

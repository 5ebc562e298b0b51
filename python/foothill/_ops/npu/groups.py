"""How a group list divides a product among experts."""

import itertools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from foothill._ops import kernels, mx
from foothill._ops.npu.matmuls import is_mx, scaled_product
from foothill._ops.registry import has_values, is_known, require, unbuilt
from foothill._ops.small_floats import FLOAT8

Groups = list[tuple[int, slice]]


def groups_of(group_list: Any, list_type: int, count: int, total: int) -> Groups:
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


def leave_rest_undefined(groups: Groups, rows: int, *ranks: int) -> None:
    """No group writes the last rows of the results, which have so many dimensions."""
    if (end := max((part.stop for _, part in groups), default=0)) < rows:
        for result, rank in enumerate(ranks):
            kernels.leaves_undefined(result, (torch.arange(rows, device="cpu") >= end).view(-1, *[1] * (rank - 1)))


def count_of(weight: list[Tensor]) -> int:
    return weight[0].shape[0] if is_stacked(weight) else len(weight)


def is_stacked(weight: list[Tensor]) -> bool:
    return len(weight) == 1 and weight[0].dim() >= 3


def busy_groups(x: Tensor, weight: list[Tensor], group_list: Any, list_type: int | None, *ranks: int) -> Groups:
    """Those that have rows, or else the first. Only their weights are read, and only their rows written."""
    require(x.dim() == 2, "x must be 2-D to be split, but has shape {}", x.shape)
    if not has_values(x):
        return [(0, slice(0, x.shape[0]))]
    groups = groups_of(group_list, list_type or 0, count_of(weight), x.shape[0])
    busy = [(group, part) for group, part in groups if part.stop > part.start]
    leave_rest_undefined(busy, x.shape[0], *ranks)
    if is_stacked(weight) and count_of(weight):
        offsets = torch.tensor([group * weight[0].stride(0) for group, _ in busy], device="cpu")
        kernels.native.touches_only(weight[0][0], offsets)
    return busy or [(0, slice(0, 0))]


def join(groups: Groups, rows: int, product: Callable[[int, slice], Tensor]) -> Tensor:
    return functional.pad(torch.cat([product(*each) for each in groups]), (0, 0, 0, rows - groups[-1][1].stop))


def w4a8_shift(x: Tensor, bias: Tensor | None, offset: Tensor | None) -> Tensor | None:
    """What is added to a product of int8 by int4. The offset is the weight's, and is already scaled."""
    if offset is None:
        return bias
    shifts = x.sum(1, keepdim=True) * offset.view(1, -1)
    return shifts if bias is None else shifts + bias


def split_depth(
    x: Tensor,
    weight: Tensor,
    group_list: Any,
    list_type: int | None,
    scales: tuple[Tensor | None, Tensor | None] = (None, None),
    kinds: tuple[str, str] = ("", ""),
) -> Tensor:
    """A product for each part of the depth, in fp32. The scales are x's and the weight's."""
    require(group_list is not None and x.dim() == weight.dim() == 2, "group_type 2 needs two matrices and group_list")
    require(x.shape[1] == weight.shape[0], "shapes {} and {} cannot be multiplied", x.shape, weight.shape)
    count = group_list.shape[0] if isinstance(group_list, Tensor) else len(group_list)

    def share(scale: Tensor | None, dim: int, group: int, part: slice) -> Tensor | None:
        if scale is None or not is_mx(scale):
            unbuilt(scale=scale is not None and scale.shape[0] != count)
            return None if scale is None else scale[group].flatten()
        return scale.narrow(dim, mx.first_pair(group, part.start), -((part.start - part.stop) // (2 * mx.BLOCK)))

    def product(group: int, part: slice) -> Tensor:
        if kinds[0] not in FLOAT8:
            unbuilt(group_type=x.dtype not in kernels.FLOATS or any(each is not None for each in scales))
            return kernels.matmul(x[:, part], weight[part], None, torch.float32)
        per_token, scale = share(scales[0], 1, group, part), share(scales[1], 0, group, part)
        return scaled_product(x[:, part], weight[part], torch.float32, scale, None, per_token, None, kinds)

    output = x.new_zeros((count, x.shape[0], weight.shape[1]), dtype=torch.float32)
    for group, part in groups_of(group_list, list_type or 0, count, x.shape[1]) if has_values(x) else []:
        if part.stop > part.start:
            output[group] += product(group, part)
    return output

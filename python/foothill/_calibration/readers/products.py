"""Matrix products."""

import math

from foothill import _core
from foothill._calibration.readers.cells import (
    MISFIT,
    Kernel,
    Reading,
    Tensor,
    Unusable,
    call,
    inputs_of,
    need,
    plain,
    shapes_of,
)


def _product(kernel: Kernel) -> tuple[int, int, int, int, Tensor, Tensor]:
    """Count, rows, depth and columns. Either factor may be stored transposed, which only the result tells."""
    left, right = inputs_of(kernel, 2)[:2]
    result = shapes_of(kernel.output_shapes)[0]
    if len(result) == max(len(left.shape), len(right.shape)) + 2:
        result = plain(result, "NZ")
    for rows, depth in (left.shape[-2:], left.shape[:-3:-1]):
        for columns, shared in (right.shape[-2:], right.shape[:-3:-1]):
            if depth == shared and result[-2:] in ([rows, columns], []):
                count = math.prod(left.shape[:-2])
                return (
                    (1, count * rows, depth, columns, left, right)
                    if len(right.shape) == 2
                    else (count, rows, depth, columns, left, right)
                )
    raise Unusable(MISFIT)


def matmul(kernel: Kernel) -> Reading:
    count, rows, depth, columns, left, right = _product(kernel)
    if kernel.layer and left.dtype == "int8":
        return Reading([_core.dynamic_linear_work(count * rows, depth, columns)])
    if count > 1:  # as a program's bmm, whose factors are both fresh
        factors = [("self", left.shaped(count, rows, depth)), ("mat2", right.shaped(count, depth, columns))]
        return Reading([call("aten::bmm", factors, [left.shaped(count, rows, columns)])])
    return Reading([_core.matmul_work(count, rows, depth, columns, left.dtype, right.bits)])


def grouped_matmul(kernel: Kernel) -> Reading:
    sizes = dict(kernel.sizes)
    if "experts" in sizes:
        tokens, experts, top_k, hidden, size = need(kernel, "tokens", "experts", "top_k", "hidden", "expert_size")
        local = sizes.get("local_experts") or experts / (sizes.get("ep") or 1)
        if top_k > experts or local > experts:
            raise Unusable(MISFIT)
        return Reading([_core.expert_mlp_work(tokens, experts, top_k, local, hidden, size, inputs_of(kernel)[0].dtype)])
    left, right = inputs_of(kernel, 2)[:2]
    if len(left.shape) != 2 or len(right.shape) != 3 or left.shape[1] not in right.shape[1:]:
        raise Unusable(MISFIT)
    rows, depth = left.shape
    groups = right.shape[0] * (1 - (1 - 1 / right.shape[0]) ** rows)  # those that get a row, by chance
    columns = right.shape[1] * right.shape[2] / depth
    return Reading([_core.grouped_matmul_work(groups, rows / groups, depth, columns, left.dtype, right.bits)])

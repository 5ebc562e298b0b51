"""Matrix products."""

import math

from foothill import _core
from foothill._calibration.readers import cells
from foothill._calibration.readers.cells import MISFIT, Kernel, Reading, Tensor, Unusable, inputs_of


def _unpacked(weight: Tensor) -> Tensor:
    """Weights of four bits are stored eight to a word."""
    if weight.dtype != "int32":
        return weight
    return Tensor([*weight.shape[:-1], 8 * weight.shape[-1]], "int8", 0.5)


def expert_weights(inputs: list[Tensor]) -> list[Tensor]:
    """Each is [experts, depth, columns], or transposed."""
    stacked = (each.shaped(*cells.plain(each.shape, "NZ")) if len(each.shape) == 5 else each for each in inputs[1:])
    return [_unpacked(each) for each in stacked if len(each.shape) == 3 and each.elements]


def _work(count: float, rows: float, depth: float, columns: float, left: Tensor, right: Tensor) -> _core.Work:
    return _core.matmul_work(count, rows, depth, columns, left.dtype, right.bits)


def _sizes(left: Tensor, right: Tensor, result: list[int]) -> tuple[int, int, int, int]:
    """Count, rows, depth and columns. Either factor may be stored transposed, which only the result tells."""
    if len(result) == max(len(left.shape), len(right.shape)) + 2:
        result = cells.plain(result, "NZ")
    for rows, depth in (left.shape[-2:], left.shape[:-3:-1]):
        for columns, shared in (right.shape[-2:], right.shape[:-3:-1]):
            if depth == shared and result[-2:] in ([rows, columns], []):
                count = max(math.prod(left.shape[:-2]), math.prod(right.shape[:-2]))
                return (1, count * rows, depth, columns) if len(right.shape) == 2 else (count, rows, depth, columns)
    # A fractal's padding leaves only the plain factor and the result to go by.
    if right.layout.endswith("NZ") and not left.layout.endswith("NZ") and len(right.shape) == 2 and result:
        depth, columns = left.shape[-1], result[-1]
        if 0 < depth * columns <= right.elements < (depth + 32) * (columns + 32):
            return 1, left.elements // depth, depth, columns
    raise Unusable(MISFIT)


def matmul(kernel: Kernel) -> Reading:
    left, right = inputs_of(kernel, 2)[:2]
    right = _unpacked(right) if left.dtype != "int32" else right
    count, rows, depth, columns = _sizes(left, right, cells.shapes_of(kernel.output_shapes)[0])
    if kernel.layer and left.dtype == "int8":
        return Reading([_core.dynamic_linear_work(count * rows, depth, columns)])
    if count > 1:  # as a program's bmm, whose factors are both fresh
        factors = [("self", left.shaped(count, rows, depth)), ("mat2", right.shaped(count, depth, columns))]
        return Reading([cells.call("aten::bmm", factors, [left.shaped(count, rows, columns)])])
    is_transposed = rows != depth and left.shape == [depth, rows]
    return Reading([_core.matmul_work(count, rows, depth, columns, left.dtype, right.bits, is_transposed)])


def transposed_batch(kernel: Kernel) -> Reading:
    """The first factor's rows may come before its batch."""
    left, right = inputs_of(kernel, 2)[:2]
    count, depth = right.shape[0], left.shape[-1]
    if len(right.shape) != 3 or depth not in right.shape[1:] or count not in left.shape[:-1]:
        raise Unusable(MISFIT)
    rows, columns = (each.elements / (count * depth) for each in (left, right))
    return Reading([_work(count, rows, depth, columns, left, right)])


def routed_work(rows: float, left: Tensor, weights: Tensor, depth: int) -> _core.Work:
    if depth not in weights.shape[1:]:
        raise Unusable(MISFIT)
    experts = weights.shape[0]
    groups = experts * (1 - (1 - 1 / experts) ** rows)  # those that get a row, by chance
    columns = weights.elements / (experts * depth)
    return _core.grouped_matmul_work(groups, rows / groups, depth, columns, left.dtype, weights.bits)


def _expert_layer(kernel: Kernel) -> _core.Work:
    sizes = dict(kernel.sizes)
    tokens, experts, top_k, hidden, size = cells.need(kernel, "tokens", "experts", "top_k", "hidden", "expert_size")
    local = sizes.get("local_experts") or experts / (sizes.get("ep") or 1)
    if top_k > experts or local > experts:
        raise Unusable(MISFIT)
    return _core.expert_mlp_work(tokens, experts, top_k, local, hidden, size, inputs_of(kernel)[0].dtype)


def grouped_matmul(kernel: Kernel) -> Reading:
    if "experts" in dict(kernel.sizes):
        return Reading([_expert_layer(kernel)])
    inputs, result = inputs_of(kernel, 1), cells.shapes_of(kernel.output_shapes)[0]
    left, weights = inputs[0], expert_weights(inputs)
    if len(left.shape) == 2 and len(result) == 3 and 0 not in result:  # the weights' gradients, summed over the rows
        groups, rows, columns = result
        depth = left.elements / (groups * rows)
        return Reading([_core.grouped_matmul_work(groups, rows, depth, columns, left.dtype, left.bits)])
    if len(left.shape) != 2 or not weights:
        raise Unusable(MISFIT)
    return Reading([routed_work(cells.filled(kernel, left).shape[0], left, weights[0], left.shape[1])])


def latent_prolog(kernel: Kernel) -> Reading:
    """Each token meets four matrices: the queries' down and up, the keys' up, and the cache's down."""
    tokens, *weights = inputs_of(kernel, 5)[:5]
    rows = math.prod(tokens.shape[:-1])
    works = [_work(math.prod(each.shape[:-2]), rows, each.shape[-2], each.shape[-1], each, each) for each in weights]
    return Reading(works)

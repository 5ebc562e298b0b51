"""The many ways to take the last dimension apart into two halves, and to put it together again."""

from typing import Any, NamedTuple

from torch.fx import Node

from foothill._compile.fusion.nodes import (
    VIEWS,
    aten,
    equal,
    is_last,
    is_op,
    operands,
    result_of,
    same_shape,
    source,
    value,
)


class Half(NamedTuple):
    whole: Node
    interleaved: bool  # every other element, or else a run
    side: int


class Joined(NamedTuple):
    first: Node
    second: Node
    interleaved: bool


def _from_pairs(pairs: Node, dim: int, side: int) -> Half | None:
    """For x viewed as [..., half, 2] or [..., 2, half]."""
    view, shape = operands(pairs, *VIEWS), value(pairs).shape
    if not view or source(pairs).args[0] is not view[0] or dim % len(shape) < len(shape) - 2:
        return None
    fits = equal(shape[dim], 2) and same_shape(shape[:-2], value(view[0]).shape[:-1])
    return Half(source(view[0]), is_last(dim, pairs), side % 2) if fits else None


def _from_slice(node: Node, whole: Node, dim: int, start: Any, step: Any) -> Half | None:
    size = value(node).shape[-1]
    if not is_last(dim, whole) or not equal(2 * size, value(whole).shape[-1]):
        return None
    starts = {1: (0, size, -size), 2: (0, 1)}.get(step, ())
    found = [index for index, each in enumerate(starts) if equal(value(start or 0), each)]
    return Half(source(whole), step == 2, min(found[0], 1)) if found else None


def half_of(given: object) -> Half | None:
    node = source(given)
    if not is_op(node, aten.select, aten.slice) and not result_of(node, aten.unbind, aten.split, aten.split_with_sizes):
        return None
    if piece := result_of(node, aten.unbind):
        return _from_pairs(piece[1][0], piece[1][1], piece[0])
    if chosen := operands(node, aten.select):
        return _from_pairs(*chosen) if isinstance(chosen[2], int) else None
    if cut := operands(node, aten.slice):
        return _from_slice(node, cut[0], cut[1], cut[2], cut[4])
    if (piece := result_of(node, aten.split, aten.split_with_sizes)) and len(value(node.args[0])) == 2:
        return _from_slice(node, piece[1][0], piece[1][2], piece[0] * value(node).shape[-1], 1)
    return None


def _scattered(node: object) -> Joined | None:
    """For out[..., 0::2] = a; out[..., 1::2] = b."""
    written = {}
    for _ in range(2):
        scatter = operands(node, aten.slice_scatter)
        if not scatter or not is_last(scatter[2], scatter[0]) or scatter[5] != 2:
            return None
        node, copy = scatter[0], operands(scatter[1], aten.copy)
        if not copy or not equal(2 * value(copy[1]).shape[-1:].numel(), value(node).shape[-1]):
            return None
        written[scatter[3] or 0] = copy[1]
    return Joined(written[0], written[1], True) if written.keys() == {0, 1} else None


def joined(node: Any) -> Joined | None:
    if (cat := operands(node, aten.cat)) and len(cat[0]) == 2 and is_last(cat[1], node):
        return Joined(cat[0][0], cat[0][1], False)
    if (view := operands(node, *VIEWS)) and (stack := operands(view[0], aten.stack)) and len(stack[0]) == 2:
        shape = value(view[0]).shape
        if stack[1] % len(shape) >= len(shape) - 2 and same_shape(shape[:-2], value(node).shape[:-1]):
            return Joined(stack[0][0], stack[0][1], is_last(stack[1], view[0]))
    return _scattered(node)

"""The patterns of rotary embedding, which turns each pair (a, b) into (a cos - b sin, b cos + a sin)."""

from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Node

from foothill._compile.fusion.halves import Half, half_of, joined
from foothill._compile.fusion.match import Builder, Form, Match, NearMiss
from foothill._compile.fusion.nodes import (
    VIEWS,
    aten,
    either_way,
    equal,
    is_float,
    is_last,
    is_op,
    operands,
    same_shape,
    source,
    value,
)
from foothill._ops.npu.rotary import LARGEST_HEAD
from foothill._ops.sizes import size_of


def _match(
    x: Node, tables: list[Node], interleaved: bool, size: Any, spread: Callable[..., list[Node]], form: Form | None
) -> Match:
    """`spread` makes cos and sin of x's width from the tables, whose rows have this size."""
    if not all(value(table).dim() > 0 and equal(value(table).shape[-1], size) for table in tables):
        raise NearMiss(x, "cos and sin do not have a value for each element of a head")
    if value(x).dim() > 4 or size_of(value(x).shape[-1]) > LARGEST_HEAD:
        raise NearMiss(x, f"the input has more than 4 dimensions, or a head size over {LARGEST_HEAD}")

    def build(add: Builder, x: Node, *tables: Node) -> Node:
        inputs, dims = [add.widened(x), *spread(add, *tables)], value(x).dim()
        if len({value(each).dtype for each in inputs}) > 1:  # the operator would round the tables to x's dtype
            inputs[0] = add.cast(inputs[0], torch.float32)
        inputs = [add.with_dims(each, max(3, dims)) for each in inputs]
        result = add(torch.ops.npu.npu_rotary_mul.default, *inputs, "interleave" if interleaved else "half")
        return result if dims >= 3 else add(aten.squeeze.dims, result, list(range(3 - dims)))

    return Match("npu_rotary_mul", [x, *tables], build, form=form)


def _doubled(add: Builder, table: Node, interleaved: bool) -> Node:
    return add(aten.flatten.using_ints, add(aten.stack.default, [table, table], -1 if interleaved else -2), -2)


def _rotation(node: object) -> Half | None:
    """For the join of (-b, a), where a and b are the halves of one tensor."""
    pair = joined(node)
    if pair is None:
        return None
    negated = [operands(part, aten.neg) for part in pair[:2]]
    first, second = (half_of(inner[0] if inner else part) for inner, part in zip(negated, pair[:2], strict=True))
    if first is None or second is None or first.whole is not second.whole:
        return None
    wanted = [Half(first.whole, pair.interleaved, side) for side in (1, 0)]
    if [first, second] != wanted or not negated[0] or negated[1]:
        raise NearMiss(first.whole, "the rotation is not (-second, first), taken apart and joined in the same way")
    return first


def _by_rotation(node: Node) -> Match | None:
    """x * cos + rotated(x) * sin."""
    for straight, turned in either_way(node, aten.add):
        for rotated, sin in either_way(turned, aten.mul):
            if not operands(straight, aten.mul) or not is_float(sin) or (half := _rotation(rotated)) is None:
                continue
            for x, cos in either_way(straight, aten.mul):
                if source(x) is half.whole and is_float(cos):
                    tables, size = [source(cos), source(sin)], value(x).shape[-1]
                    is_partial = (cut := operands(half.whole, aten.slice)) and is_last(cut[1], half.whole)
                    form: Form | None = "minimax_rope" if is_partial and not half.interleaved else None
                    return _match(half.whole, tables, half.interleaved, size, lambda _, *tables: list(tables), form)
            raise NearMiss(half.whole, "cos multiplies another tensor than the one that is rotated")
    return None


def _terms(node: object, op: object) -> list[list[tuple[Half, Node]]]:
    """For each product of a sum or a difference, its readings as a half and a table."""
    return [
        [(half, source(table)) for part, table in either_way(term, aten.mul) if (half := half_of(part))]
        for term in (operands(node, op) or [])[:2]
    ]


def _by_pairs(node: Node) -> Match | None:
    """The join of a * cos - b * sin and b * cos + a * sin."""
    pair = joined(node)
    if pair is None or not (difference := _terms(pair.first, aten.sub)) or not all(difference):
        return None
    total = [reading for term in _terms(pair.second, aten.add) for reading in term]
    for a, cos in difference[0]:
        for b, sin in difference[1]:
            halves = [Half(a.whole, pair.interleaved, side) for side in (0, 1)]
            if [a, b] == halves and (b, cos) in total and (a, sin) in total and is_float(cos) and is_float(sin):
                form: Form = "wan_rope" if is_op(node, aten.slice_scatter) else "qwen_rope"
                return _match(
                    a.whole,
                    [cos, sin],
                    pair.interleaved,
                    value(pair.first).shape[-1],
                    lambda add, *tables: [_doubled(add, table, pair.interleaved) for table in tables],
                    form if pair.interleaved else None,
                )
    raise NearMiss(difference[0][0][0].whole, "the halves are not a * cos - b * sin and b * cos + a * sin")


def _by_complex_numbers(node: Node) -> Match | None:
    """view_as_real(view_as_complex(pairs of x) * turns), flattened."""
    real = operands(node.args[0], aten.view_as_real) if is_op(node, *VIEWS) else None
    for numbers, turns in either_way(real[0] if real else None, aten.mul):
        pairs = operands(numbers, aten.view_as_complex)
        view = operands(pairs[0], *VIEWS) if pairs else None
        if not view or getattr(value(turns), "dtype", None) != torch.complex64 or value(turns).is_conj():
            continue
        if value(turns).device.type == "npu" and same_shape(value(view[0]).shape[:-1], value(numbers).shape[:-1]):

            def spread(add: Builder, turns: Node) -> list[Node]:
                parts = add(aten.view_as_real.default, turns)
                return [_doubled(add, add(aten.select.int, parts, -1, side), True) for side in (0, 1)]

            return _match(source(view[0]), [turns], True, value(numbers).shape[-1], spread, "qwen_rope")
    return None


def rope(node: Node) -> Match | None:
    return _by_rotation(node) or _by_pairs(node) or _by_complex_numbers(node)

"""The patterns of GELU, SwiGLU and multiply-add, and of that with rows of a table."""

import math
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Node

from foothill._compile.fusion.halves import half_of
from foothill._compile.fusion.match import Builder, Form, Match, NearMiss
from foothill._compile.fusion.nodes import (
    aten,
    either_way,
    is_float,
    is_number,
    is_op,
    operands,
    same_shape,
    source,
    unconverted,
    value,
)
from foothill._ops.emitted import mindiesd

npu: Any = torch.ops.npu


def _sigmoid(x: float) -> float:
    return (1 + math.tanh(x / 2)) / 2


_CURVES: dict[object, Callable[..., float]] = {aten.tanh: math.tanh, aten.erf: math.erf, aten.sigmoid: _sigmoid}
_ARITHMETIC: dict[object, Callable[..., float]] = {
    aten.add: operator.add,
    aten.mul: operator.mul,
    aten.div: operator.truediv,
    aten.pow: math.pow,
    **_CURVES,
}
_GELUS: dict[str, Callable[[float], float]] = {
    "tanh": lambda x: x * _sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)),
    "none": lambda x: x * (1 + math.erf(x / math.sqrt(2))) / 2,
    "fast": lambda x: x * _sigmoid(1.702 * x),
}
_PROBES = (-20, -4, -2.7, -2, -1.3, -0.5, 0.1, 0.7, 1.3, 2, 2.7, 4, 20)
_SAME, _NEAR = 1e-5, 0.1  # the tanh and erf forms are 5e-4 apart, and SiLU is 0.19 from both
_DEEPEST = 10


def _evaluate(node: Any, x: Node, at: float, depth: int = _DEEPEST) -> float:
    """NaN unless the node is arithmetic on x and constants alone."""
    if not isinstance(node, Node) or source(node) is x:
        return at if isinstance(node, Node) else node
    if depth == 0 or not (found := operands(node, *_ARITHMETIC)):
        return math.nan
    op = unconverted(node).target.overloadpacket
    try:
        return _ARITHMETIC[op](*(_evaluate(each, x, at, depth - 1) for each in found[: 1 if op in _CURVES else 2]))
    except (ArithmeticError, TypeError, ValueError):
        return math.nan


def _factors(node: object, depth: int = 2) -> list[Node]:
    found = [each for each in (operands(node, aten.mul, aten.div) or [])[:2] if is_float(each)]
    return [source(each) for each in found] + [inner for each in found if depth for inner in _factors(each, depth - 1)]


def _spelt_out(node: Node) -> tuple[Node, str] | None:
    """Goes by the values of the formula, so that the order of its terms does not matter."""
    miss = None
    for x in _factors(node):
        if math.isnan(_evaluate(node, x, 1.0)):
            continue
        values = [_evaluate(node, x, at) for at in _PROBES]
        for form, exact in _GELUS.items():
            errors = [abs(exact(at) - found) for at, found in zip(_PROBES, values, strict=True)]
            if all(error < _SAME for error in errors):
                return x, form
            if all(error < _NEAR for error in errors):
                miss = NearMiss(x, "its constants are not those of GELU")
    if miss:
        raise miss
    return None


def gelu(node: Node, fast: bool = False) -> Match | None:
    if whole := operands(node, aten.gelu):
        if whole[1] != "tanh":
            raise NearMiss(whole[0], "it is the erf form, which is one launch already")
        x, form = source(whole[0]), "tanh"
    elif found := _spelt_out(node):
        x, form = found
    else:
        return None
    if form == "fast" or (fast and form == "tanh"):
        remark = "changes values by up to 0.021" if form == "tanh" else ""
        return Match("npu_fast_gelu", [x], lambda add, x: add(npu.npu_fast_gelu.default, add.widened(x)), (), remark)
    return Match("npu_gelu", [x], lambda add, x: add(npu.npu_gelu.default, add.widened(x), approximate=form))


def _gate_of(node: object) -> Node | None:
    """x, for silu(x) or x * sigmoid(x)."""
    gates = [found[0] for found in [operands(node, aten.silu)] if found]
    for x, curve in either_way(node, aten.mul):
        gates += [x for found in [operands(curve, aten.sigmoid)] if found and source(found[0]) is source(x)]
    return source(gates[0]) if gates else None


def swiglu(node: Node) -> Match | None:
    """silu(gate) * value."""
    for activated, other in either_way(node, aten.mul):
        if (gate := _gate_of(activated)) is None or not is_float(other):
            continue
        if not same_shape(value(gate).shape, value(other).shape):
            raise NearMiss(gate, "the gate and the value differ in shape")
        half = half_of(gate)
        is_split = half is not None and not half.interleaved and half_of(other) == half._replace(side=1 - half.side)
        if half and is_split and half.side == 0:
            return Match("npu_swiglu", [half.whole], lambda add, x: add(npu.npu_swiglu.default, add.widened(x)))
        return Match(
            "npu_swiglu_pair",
            [gate, source(other)],
            lambda add, gate, other: add(npu.npu_swiglu_pair.default, add.widened(gate), other),
            remark="a card needs the two projections merged into one for this",
            form="minimax_swiglu" if is_split else None,
        )
    return None


def _picked(node: object, x: Node) -> tuple[Node, Node] | None:
    """The table and the indices, for a row of a table for each token of x."""
    rows = operands(node, aten.index_select)
    if not rows or rows[1] != 0 or value(rows[0]).dim() != 2 or value(rows[0]).dtype != value(x).dtype:
        return None
    return (rows[0], rows[2]) if same_shape(value(node).shape, value(x).shape[-2:]) else None


def gather(node: Node) -> Match | None:
    """y + gates[indices] * x, or x * (1 + scales[indices]) + shifts[indices]."""

    def match(op: str, form: Form, x: Node, *given: Node) -> Match:
        return Match(op, [x], lambda add, _: add(getattr(mindiesd.ops, op).default, *given), given, form=form)

    for product, y in either_way(node, aten.add):
        for x, factor in either_way(product, aten.mul):
            if not is_float(x) or not is_float(y) or not value(node).is_contiguous():
                continue
            if (gates := _picked(factor, x)) and same_shape(value(y).shape, value(x).shape):
                return match("gather_residual_gate", "minimax_gate", x, y, x, *gates)
            scales = next((_picked(rows, x) for rows, one in either_way(factor, aten.add) if one == 1), None)
            if scales and (shifts := _picked(y, x)) and scales[1] is shifts[1]:
                return match("gather_scale_shift", "minimax_adaln", x, x, scales[0], *shifts)
    return None


def mul_add(node: Node) -> Match | None:
    """x * factor + y, for a number or a tensor as the factor."""
    if is_op(node, aten.add) and node.kwargs.get("alpha", 1) != 1 and operands(node.args[0], aten.mul):
        raise NearMiss(unconverted(node.args[0]), "the sum has an alpha")
    sums = [(product, source(y)) for product, y in either_way(node, aten.add) if is_float(y)]
    for product, y in sorted(sums, key=lambda pair: len(getattr(unconverted(pair[0]), "users", ()))):
        for x, factor in either_way(product, aten.mul):
            if not is_float(x):
                continue
            if is_number(factor):

                def scaled(add: Builder, x: Node, y: Node, factor: Any = factor) -> Node:
                    return add(mindiesd.ops.muls_add.default, add.widened(x, y), y, add.number(factor))

                return Match("muls_add", [source(x), y], scaled, [factor])
            if is_float(factor):

                def gated(add: Builder, x: Node, gate: Node, y: Node) -> Node:
                    return add(aten.addcmul.default, add.widened(y, x, gate), x, gate)

                return Match("addcmul", [source(x), source(factor), y], gated, form="gated_residual")
    return None

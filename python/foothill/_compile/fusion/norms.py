"""The patterns of RMS norm and of AdaLN."""

import contextlib
import math
import operator
from typing import Any

import torch
from torch.fx import Node

from foothill._compile.fusion.match import Builder, Form, Match, NearMiss
from foothill._compile.fusion.nodes import (
    VIEWS,
    aten,
    either_way,
    equal,
    is_float,
    is_last,
    is_number,
    operands,
    result_of,
    same_shape,
    source,
    value,
)
from foothill._ops.emitted import mindiesd


def _mean_square(node: object) -> Node | None:
    """x, for mean(x ** 2)."""
    mean = operands(node, aten.mean)
    if not mean or len(mean) < 3:
        return None
    power, product = operands(mean[0], aten.pow), operands(mean[0], aten.mul)
    if power and power[1] == 2:
        x: Node = source(power[0])
    elif product and source(product[0]) is source(product[1]):
        x = source(product[0])
    else:
        return None
    if not (mean[1] and len(mean[1]) == 1 and is_last(mean[1][0], x) and mean[2]):
        raise NearMiss(x, "the mean is not over the last dimension alone, with keepdim=True")
    return x


def _root_of(node: object, inverse: bool) -> Any:
    """y, for sqrt(y) or its inverse."""
    if (power := operands(node, aten.pow)) and power[1] == (-0.5 if inverse else 0.5):
        return power[0]
    if inverse and (reciprocal := operands(node, aten.reciprocal)):
        return _root_of(reciprocal[0], False)
    root = operands(node, aten.rsqrt if inverse else aten.sqrt)
    return root[0] if root else None


def _normalised(node: Node) -> tuple[Node, Node | None, Any] | None:
    """The input, the weight and epsilon."""
    if (whole := result_of(node, aten._fused_rms_norm)) and whole[0] == 0:
        x, shape, weight, epsilon = whole[1]
        if weight is None and len(shape) > 1:
            raise NearMiss(x, "it normalises several dimensions without a weight")
        return source(x), weight, torch.finfo(torch.float32).eps if epsilon is None else epsilon
    candidates = [(x, _root_of(factor, True)) for x, factor in either_way(node, aten.mul)]
    if quotient := operands(node, aten.div):
        candidates.append((quotient[0], _root_of(quotient[1], False)))
        for root, _ in either_way(quotient[1], aten.add):
            if (x := _mean_square(_root_of(root, False))) is not None:
                raise NearMiss(x, "epsilon is added after the square root, not under it")
    for scaled, under_root in candidates:
        for mean, epsilon in [(under_root, 0.0), *either_way(under_root, aten.add)]:
            if (x := _mean_square(mean)) is None:
                continue
            if x is not source(scaled):
                raise NearMiss(x, "the tensor that is scaled is not the one whose mean square is taken")
            if not is_number(epsilon):
                raise NearMiss(x, "epsilon is a tensor, not a number")
            return x, None, epsilon
    return None


def _weighted(node: Node) -> tuple[Node, Node | None, Any] | None:
    for normed, weight in either_way(node, aten.mul):
        with contextlib.suppress(NearMiss):  # which the node without the weight reports
            found = _normalised(normed)
            if found is None or found[1] is not None or not is_float(weight):
                continue
            if same_shape(value(weight).shape, value(found[0]).shape[-1:]):
                return found[0], source(weight), found[2]
    return None


def _rms_form(node: Node, x: Node, epsilon: Any) -> Form | None:
    """Both models use nn.RMSNorm: MiniMax-H3 with its own epsilon, and Wan across all heads."""
    if not result_of(node, aten._fused_rms_norm):
        return None
    if isinstance(epsilon, float) and math.isclose(epsilon, 1e-5):
        return "minimax_rms_norm"
    return "wan_rms_norm" if value(x).dim() == 3 else None


def rms_norm(node: Node) -> Match | None:
    """x * rsqrt(mean(x ** 2) + epsilon) * weight, or F.rms_norm."""
    found = _weighted(node) or _normalised(node)
    if found is None:
        return None
    x, weight, epsilon = found
    if weight is not None and value(weight).dim() > 1 and not value(node).is_contiguous():
        raise NearMiss(x, "it normalises several dimensions of a permuted tensor")

    def build(add: Builder, x: Node) -> Node:
        x, size = add.widened(x), value(x).shape[-1]
        gamma = weight or add(aten.new_ones.default, x, [size if isinstance(size, int) else add.size(x, -1)])
        if value(gamma).dtype != value(x).dtype:
            gamma = add.cast(gamma, torch.float32)
        results = add(torch.ops.npu.npu_rms_norm.default, x, gamma, add.number(epsilon))
        return add(operator.getitem, results, 0)

    return Match("npu_rms_norm", [x], build, [weight, epsilon], form=_rms_form(node, x, epsilon))


def _one_plus(node: Node) -> Node | None:
    """The scale, for 1 + scale. For a view of that sum, the same view of the scale is added to the graph."""
    if view := operands(node, aten.unsqueeze, *VIEWS):
        op = aten.unsqueeze.default if operands(node, aten.unsqueeze) else aten.reshape.default
        scale = _one_plus(view[0])
        return None if scale is None else Builder(node)(op, scale, view[1])
    return next((source(scale) for scale, one in either_way(node, aten.add) if one == 1 and is_float(scale)), None)


def _rows(add: Builder, node: Node) -> Node:
    """[B, S, H] as [B * S, 1, H]."""
    if not value(node).is_contiguous():
        node = add(aten.clone.default, node, memory_format=torch.contiguous_format)
    return add(aten.unsqueeze.default, add(aten.flatten.using_ints, node, 0, 1), 1)


def _adaln_form(factor: Node, scale: Node) -> Form | None:
    """By where the axis of the tokens comes from: (1 + scale)[:, None], 1 + scale[:, None], or the scale itself."""
    if operands(factor, aten.unsqueeze):
        return "final_adaln"
    return None if operands(scale, aten.unsqueeze) else "wan_adaln"


def _modulation(
    form: Form | None, x: Node, scale: Node, shift: Node, weight: Node | None, bias: Node | None, epsilon: Any
) -> Match:
    def build(add: Builder, x: Node, *modulators: Node) -> Node:
        spread = [add(aten.expand_as.default, each, x) for each in modulators]
        rest = weight, bias, add.number(epsilon)
        if all(value(each).dim() < 2 or equal(value(each).shape[-2], 1) for each in modulators):
            vectors = [add(aten.select.int, each, 1, 0) for each in spread]
            return add(mindiesd.ops.adaln.default, add.widened(x), *vectors, *rest)
        rows = [_rows(add, each) for each in (add.widened(x), *spread)]  # each token is a batch item
        return add(aten.view_as.default, add(mindiesd.ops.adaln.default, *rows, *rest), x)

    return Match("adaln", [x, scale, shift], build, [weight, bias, epsilon], form=form)


def adaln(node: Node) -> Match | None:
    """layer_norm(x) * (1 + scale) + shift."""
    for product, shift in either_way(node, aten.add):
        for normed, factor in either_way(product, aten.mul):
            norm = result_of(normed, aten.native_layer_norm)
            if not norm or norm[0] != 0 or not is_float(shift) or not is_float(factor):
                continue
            x, shape, *rest = norm[1]
            if (scale := _one_plus(factor)) is None:
                raise NearMiss(x, "the factor is not 1 + scale")
            if value(x).dim() != 3 or len(shape) != 1:
                raise NearMiss(x, "it is not a norm over the last dimension of [batch, sequence, hidden]")
            return _modulation(_adaln_form(factor, scale), source(x), scale, source(shift), *rest)
    return None

"""Drops nodes that change nothing, or that repeat an earlier one."""

import operator

import torch
from torch import Tensor
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from foothill._compile.fusion.nodes import VIEWS, aten, escapes, is_op, is_view, result_of, value

_MAY_BE_IDLE = (*VIEWS, aten.clone, aten.alias, aten.slice, aten.expand, aten._to_copy)


def _are_alike(left: object, right: object) -> bool:
    if not isinstance(left, Tensor) or not isinstance(right, Tensor):
        return False
    kinds = [(each.dtype, each.device, each.dim(), each.is_conj(), each.is_neg()) for each in (left, right)]
    numbers = zip((*left.shape, *left.stride()), (*right.shape, *right.stride()), strict=False)
    return kinds[0] == kinds[1] and all(statically_known_true(one == other) for one, other in numbers)


def _input_of(node: Node) -> object:
    if node.target is operator.getitem and (piece := result_of(node, aten.split, aten.split_with_sizes)):
        return piece[1][0]
    return node.args[0] if is_op(node, *_MAY_BE_IDLE) and not node.kwargs.get("pin_memory") else None


def clean(graph: Graph) -> None:
    """A copy stays where the caller could tell it from its original."""
    for node in list(graph.nodes):
        if is_op(node, torch.ops.prims.convert_element_type):  # which comes with dynamic floats
            tensor, dtype = node.args
            node.target, node.args, node.kwargs = aten._to_copy.default, (tensor,), {"dtype": dtype}
        if isinstance(given := _input_of(node), Node) and _are_alike(value(node), value(given)) and not escapes(node):
            node.replace_all_uses_with(given)
    graph.eliminate_dead_code()


def share_tables(graph: Graph) -> None:
    """Fusing a rotary embedding may widen its tables by a stack, and every layer has the same."""
    known: dict[object, Node] = {}
    for node in list(graph.nodes):
        if not (is_view(node) or is_op(node, aten.stack)) or escapes(node):
            continue
        if (first := known.setdefault((node.target, repr(node.args), repr(node.kwargs)), node)) is not node:
            node.replace_all_uses_with(first)
            graph.erase_node(node)

"""Tries each pattern on each node, and swaps in what matches."""

import collections
import dataclasses
from collections.abc import Callable, Collection, Mapping

import torch
from torch import Tensor
from torch.fx import Graph, Node

from foothill._compile import timing
from foothill._compile.fusion.match import Builder, Match, NearMiss
from foothill._compile.fusion.nodes import aten, is_conversion, is_float, is_view, same_shape, unconverted, value
from foothill._compile.lines import frames_of
from foothill._ops.sizes import size_of
from foothill._report.compiled import Fused, Missed

Pattern = Callable[[Node], Match | None]


def place(node: Node) -> tuple[str, int]:
    """The innermost line of the program."""
    file, line, _ = (frames_of(node) or [("<unknown>", 0, "")])[-1]
    return file, line


def _between(root: Node, match: Match) -> set[Node]:
    """The nodes that compute the root from the match's first tensor, except views and casts of that."""
    subject = match.tensors[0]
    given = {each for each in (*match.tensors, *match.others) if isinstance(each, Node)}
    reached, waiting = {root}, [root]
    while waiting:
        found = {each for each in waiting.pop().all_input_nodes if each not in given and each > subject} - reached
        reached |= found
        waiting += found
    aliases, computed = {subject}, set[Node]()
    for node in sorted(reached):
        inputs = set(node.all_input_nodes)
        if inputs & computed or (inputs & aliases and not is_view(node) and not is_conversion(node)):
            computed.add(node)
        elif inputs & aliases:
            aliases.add(node)
    return computed | {root}


def _check(root: Node, match: Match, training: bool) -> None:
    subject, inside = match.tensors[0], _between(root, match)
    if not is_float(subject):
        raise NearMiss(subject, "the input is not float16, bfloat16 or float32")
    for node in sorted(inside - {root}):
        if outsider := next((user for user in node.users if user not in inside), None):
            why = "is also returned" if outsider.op == "output" else "is also used elsewhere"
            if training:
                why = "is kept for the backward pass; run inference under torch.no_grad()"
            raise NearMiss(subject, f"an intermediate result {why}")


def _memory_order(tensor: Tensor) -> list[int]:
    """The dimensions from the outermost in memory to the innermost."""
    long = [dim for dim in range(tensor.dim()) if size_of(tensor.shape[dim]) != 1]
    ordered = iter(sorted(long, key=lambda dim: -size_of(tensor.stride(dim))))
    return [next(ordered) if dim in long else dim for dim in range(tensor.dim())]


def _build(add: Builder, match: Match) -> Node:
    """With the root's dtype and strides, on which later views and the caller rely."""
    wanted = value(add.root)
    order = _memory_order(wanted)
    back = sorted(range(len(order)), key=order.__getitem__)

    def permuted(node: Node) -> Node:
        return add(aten.permute.default, add.with_dims(node, len(order)), order)

    if order != sorted(order) and order[-1] == len(order) - 1:
        result = add(aten.permute.default, match.build(add, *map(permuted, match.tensors)), back)
    else:
        result = match.build(add, *match.tensors)
    result = add.cast(result, wanted.dtype)
    if _memory_order(value(result)) != order:
        dense = add(aten.clone.default, permuted(result), memory_format=torch.contiguous_format)
        result = add(aten.permute.default, dense, back)
    return result


def _erase(node: Node) -> float:
    """The node, and whatever only it used. Returns their predicted time."""
    inputs, seconds = node.all_input_nodes, timing.node_seconds(node) or 0.0
    node.graph.erase_node(node)
    for each in inputs:
        if not each.users and not each._erased and not each.is_impure():
            seconds += _erase(each)
    return seconds


def _replace(node: Node, match: Match, training: bool) -> float:
    """Returns the predicted time that it saves."""
    _check(node, match, training)
    root = node
    while len(root.users) == 1 and unconverted(user := next(iter(root.users))) is node:
        if value(user).itemsize >= value(root).itemsize:
            break
        root = user  # a cast down, which the fused operator may make needless
    add = Builder(root)
    try:
        result = _build(add, match)
        fits = same_shape(value(result).shape, value(root).shape)
    except RuntimeError:
        fits = False
    if not fits:
        for made in reversed(add.nodes):
            made.graph.erase_node(made)
        raise NearMiss(match.tensors[0], "the other operands have a larger shape than the input")
    root.replace_all_uses_with(result)
    return _erase(root) - sum(timing.node_seconds(made) or 0.0 for made in add.nodes)


def fuse(
    graph: Graph, patterns: Mapping[str, Pattern], skip: Collection[str], training: bool
) -> tuple[list[Fused], list[Missed]]:
    """Each list has one entry for each line of source. No pattern takes a part of a form that is skipped."""
    skipped = set[Node]()
    fused: dict[Fused, list[float]] = collections.defaultdict(list)
    missed: dict[tuple[str, Node], Missed] = {}
    for name, pattern in patterns.items():
        # Backwards, so that a pattern is met at its full extent first.
        for node in reversed(list(graph.nodes)):
            if node._erased or node in skipped or not is_float(node) or is_conversion(node) or value(node).dim() == 0:
                continue
            file, line = place(node)
            try:
                if (match := pattern(node)) and (match.form or name) in skip:
                    skipped |= _between(node, match)
                elif match:
                    saved = _replace(node, match, training)
                    fused[Fused(name, match.operator, file, line, match.remark)].append(saved)
                    missed.pop((name, match.tensors[0]), None)
            except NearMiss as miss:
                if name not in skip:
                    missed[name, miss.subject] = Missed(name, str(miss), file, line)
    return (
        [
            dataclasses.replace(each, count=len(saved), predicted_saved_seconds=sum(saved))
            for each, saved in fused.items()
        ],
        [dataclasses.replace(each, count=count) for each, count in collections.Counter(missed.values()).items()],
    )

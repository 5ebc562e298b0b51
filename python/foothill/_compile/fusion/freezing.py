"""Computes what depends only on the weights once, and again only when they change."""

import operator
import weakref
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, GraphModule, Node

from foothill._compile.fusion.nodes import escapes, is_view, value
from foothill._device import backend, machine


def _is_repeatable(node: Node) -> bool:
    if node.target is operator.getitem:
        return True
    return (
        isinstance(node.target, torch._ops.OpOverload)
        and node.target.namespace == "aten"
        and not node.is_impure()
        and not {torch.Tag.nondeterministic_seeded, torch.Tag.dynamic_output_shape} & set(node.target.tags)
    )


def _constants(graph: Graph, weights: Collection[Node]) -> tuple[set[Node], list[Node]]:
    """The nodes that follow from the weights, and the computed ones among them that the rest of the graph reads."""
    fixed, computed = set(weights), set[Node]()
    for node in graph.nodes:
        inputs = set(node.all_input_nodes)
        if not inputs or not inputs <= fixed or not _is_repeatable(node) or escapes(node):
            continue
        if all(isinstance(each, Tensor) for each in torch.utils._pytree.tree_leaves(value(node))):
            fixed.add(node)
            if inputs & computed or not is_view(node):
                computed.add(node)
    return fixed, [node for node in sorted(computed) if not node.users.keys() <= fixed]


class Frozen:
    """Takes the constant part out of `module`, which then expects its results as further arguments."""

    def __init__(self, module: GraphModule, static: Collection[int]) -> None:
        inputs = module.graph.find_nodes(op="placeholder")
        static = [position for position in static if not escapes(inputs[position])]  # not what the graph updates
        fixed, results = _constants(module.graph, [inputs[position] for position in static])
        part, copies = Graph(), dict[Node, Node]()
        for node in sorted(fixed):
            copies[node] = part.node_copy(node, copies.__getitem__)
        part.output([copies[node] for node in results])
        part.eliminate_dead_code()
        self._positions = [position for position in sorted(static) if copies[inputs[position]].users]
        for node in part.find_nodes(op="placeholder"):
            if not node.users:
                part.erase_node(node)
        self._compute = GraphModule(module, part).forward
        self._known: dict[Hashable, tuple[object, list[Tensor]]] = {}

        self.count = len(results)
        for index, node in enumerate(results):
            with module.graph.inserting_after(inputs[-1]):
                inputs.append(module.graph.placeholder(f"frozen_{index}"))
            inputs[-1].meta["val"] = value(node)
            node.replace_all_uses_with(inputs[-1])
        module.graph.eliminate_dead_code()

    def _results(self, weights: Sequence[Tensor]) -> list[Tensor]:
        # A capture has no values yet, and only the device sees every write: `weight.data += 1` bumps no version.
        if backend.capturing() or any(weight.device.type != "npu" for weight in weights):
            return list(self._compute(*weights))
        # One graph serves every block of a kind. Results are not shared between streams, which nothing orders.
        key = *map(id, weights), torch.accelerator.current_stream().stream_id
        stamp = [(machine.version_of(weight.data_ptr()), weight.data_ptr()) for weight in weights]
        if key not in self._known:
            for weight in weights:
                weakref.finalize(weight, self._known.pop, key, None)
        if key not in self._known or self._known[key][0] != stamp:
            self._known[key] = stamp, list(self._compute(*weights))
            for result in self._known[key][1]:
                torch._dynamo.mark_static_address(result)  # a captured graph reads it where it is
        return self._known[key][1]

    def before(self, function: Callable[..., Any]) -> Callable[..., Any]:
        if self.count == 0:
            return function
        return lambda *args: function(*args, *self._results([args[position] for position in self._positions]))

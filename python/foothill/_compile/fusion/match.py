"""What a pattern gives back, and what it builds its replacement with."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch
from torch import Tensor
from torch.fx import Node
from torch.fx.node import map_arg

from foothill._compile.fusion.nodes import aten, value

# A pattern as one family of models writes it, which can be switched off alone.
Form = Literal[
    "wan_rms_norm",
    "minimax_rms_norm",
    "wan_adaln",
    "final_adaln",
    "wan_rope",
    "qwen_rope",
    "minimax_rope",
    "minimax_swiglu",
    "minimax_adaln",
    "minimax_gate",
    "gated_residual",
]


class Builder:
    """Adds nodes before `root`, the last node of a pattern."""

    def __init__(self, root: Node) -> None:
        self.root = root
        self.nodes: list[Node] = []

    def __call__(self, op: Any, *args: Any, **kwargs: Any) -> Node:
        with value(self.root).fake_mode:
            result = op(*map_arg(args, _stand_in), **map_arg(kwargs, _stand_in))
        return self._add(op, args, kwargs, result)

    def _add(self, op: Any, args: Any, kwargs: Any, result: object) -> Node:
        with self.root.graph.inserting_before(self.root):
            node = self.root.graph.call_function(op, args, kwargs)
        node.meta = {"val": result, "stack_trace": self.root.meta.get("stack_trace")}
        self.nodes.append(node)
        return node

    def cast(self, node: Node, dtype: torch.dtype) -> Node:
        return node if value(node).dtype == dtype else self(aten._to_copy.default, node, dtype=dtype)

    def widened(self, node: Node, *promoted_with: Node) -> Node:
        """So that a result in the dtype of these nodes is no coarser than the root's."""
        dtypes, wanted = {value(each).dtype for each in (node, *promoted_with)}, value(self.root).dtype
        return node if dtypes == {wanted} or torch.float32 in dtypes else self.cast(node, torch.float32)

    def with_dims(self, node: Node, dims: int) -> Node:
        """At least so many."""
        while value(node).dim() < dims:
            node = self(aten.unsqueeze.default, node, 0)
        return node

    def size(self, node: Node, dim: int) -> Node:
        return self(aten.sym_size.int, node, dim % value(node).dim())

    def number(self, number: Any) -> Any:
        if isinstance(value(number), Tensor):
            return self._add(Tensor.item, (number,), {}, 1.0)
        return number if isinstance(number, Node) else float(number)


def _stand_in(node: Node) -> Any:
    """No shape depends on a float, and a symbolic one would be fixed by being passed."""
    return 1.0 if isinstance(value(node), torch.SymFloat) else value(node)


@dataclasses.dataclass(frozen=True)
class Match:
    operator: str
    # The first is what the pattern works on. They broadcast together, and `build` may get them with all but the last
    # dimension permuted.
    tensors: Sequence[Node]
    build: Callable[..., Node]  # of a Builder, and then the tensors
    others: Sequence[object] = ()  # any further nodes that `build` uses
    remark: str = ""
    form: Form | None = None


class NearMiss(Exception):
    """The nodes are recognisably the pattern, applied to `subject`, but cannot be replaced."""

    def __init__(self, subject: Node, reason: str) -> None:
        super().__init__(reason)
        self.subject = subject

"""Questions about the nodes of a functional aten graph."""

import operator
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import guard_or_false

from foothill._ops.kernels import FLOATS

aten: Any = torch.ops.aten

VIEWS = (aten.view, aten._unsafe_view)


def value(node: object) -> Any:
    """The fake tensor or symbolic number that a node gives. A constant is itself."""
    return node.meta.get("val") if isinstance(node, Node) else node


def is_op(node: object, *operators: object) -> bool:
    return isinstance(node, Node) and getattr(node.target, "overloadpacket", node.target) in operators


def arguments(node: Node) -> list[Any]:
    """All of them in the schema's order, defaults included."""
    if not isinstance(node.target, torch._ops.OpOverload):
        return list(node.args)
    rest = node.target._schema.arguments[len(node.args) :]
    return [*node.args, *(node.kwargs.get(each.name, each.default_value) for each in rest)]


def equal(left: Any, right: Any) -> bool:
    """Of two sizes. For symbolic ones, the answer becomes a guard of the compiled code."""
    return bool(guard_or_false(left == right))


def same_shape(left: Sequence[Any], right: Sequence[Any]) -> bool:
    return len(left) == len(right) and all(map(equal, left, right))


def is_float(node: object) -> bool:
    """Whether it is a tensor that the fused operators take."""
    tensor = value(node)
    return isinstance(tensor, Tensor) and tensor.device.type == "npu" and tensor.dtype in FLOATS


def is_last(dim: int, node: Node) -> bool:
    return dim in (-1, value(node).dim() - 1)


def is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return is_view(node.all_input_nodes[0])
    return is_op(node, aten._unsafe_view) or getattr(node.target, "is_view", False)


def is_conversion(node: object) -> bool:
    """A copy, or a cast between floats."""
    conversions = aten._to_copy, aten.clone, torch.ops.npu.npu_dtype_cast
    return isinstance(node, Node) and is_op(node, *conversions) and is_float(node) and is_float(node.args[0])


def unconverted(node: Any) -> Any:
    while is_conversion(node) and value(node).device == value(node.args[0]).device:
        node = node.args[0]
    return node


def source(node: Any) -> Any:
    """The earliest node with exactly these values."""
    while unconverted(node) is not node and value(node).dtype in (torch.float32, value(node.args[0]).dtype):
        node = node.args[0]
    return node


def operands(node: object, *operators: object) -> list[Any] | None:
    """The arguments, if the node is one of these operators, perhaps behind casts."""
    inner = unconverted(node)
    if not is_op(inner, *operators) or inner.kwargs.get("alpha", 1) != 1 or inner.kwargs.get("rounding_mode"):
        return None
    return arguments(inner)


def either_way(node: object, op: object) -> Iterator[tuple[Any, Any]]:
    """The operands of a sum or a product, in both orders."""
    if found := operands(node, op):
        yield found[0], found[1]
        yield found[1], found[0]


def result_of(node: object, *operators: object) -> tuple[int, list[Any]] | None:
    """Which result it is of an operator that has several, and that operator's arguments."""
    picked = operands(node, operator.getitem)
    return (picked[1], arguments(picked[0])) if picked and is_op(picked[0], *operators) else None


def is_number(node: object) -> bool:
    """Under dynamic shapes, a Python float arrives as a scalar tensor on the host."""
    number = value(node)
    if isinstance(number, Tensor):
        return number.dim() == 0 and number.device.type == "cpu" and number.is_floating_point()
    return isinstance(number, int | float | torch.SymFloat)


def _uses_memory(node: Any) -> bool:
    return node.target._schema.is_mutable or is_op(node, aten.as_strided_scatter, aten.as_strided_copy)


def escapes(node: Node) -> bool:
    """Whether the node's memory matters, and not only its values: it is returned, written or read raw."""
    for user in node.users:
        if user.target is operator.getitem or is_view(user):
            if is_op(user, aten.as_strided) or escapes(user):
                return True
        elif not isinstance(user.target, torch._ops.OpOverload) or _uses_memory(user):
            return True
    return False

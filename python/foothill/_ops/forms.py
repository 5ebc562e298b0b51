"""Operators with long schemas, and the forms of them that graphs call."""

import types
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from foothill._ops.registry import require

# A function of a call, which has the arguments as attributes.
OfCall = Callable[[Any], Any]


def bundled(
    operator: Callable[..., Any], schema: str, unbuilt: str = "", composite: bool = False
) -> Callable[[OfCall], OfCall]:
    """Defines an operator by a function of the call. The arguments in `unbuilt` may only have their defaults."""
    names = [each.name for each in torch._C.parse_schema(schema).arguments if each.name not in unbuilt.split()]

    def define(function: OfCall) -> OfCall:
        def unbundled(**given: Any) -> Any:
            return function(types.SimpleNamespace(**given))

        unbundled.__doc__ = function.__doc__
        operator(schema, composite, names)(unbundled)
        return function

    return define


def defaults_of(schema: str) -> dict[str, Any]:
    return {each.name: each.default_value for each in torch._C.parse_schema(schema).arguments}


def translated(call: Any, defaults: Mapping[str, Any], names: Mapping[str, str] | None = None, **more: Any) -> Any:
    """The call as one of another operator, which has these defaults, and other names for some arguments."""
    given = {(names or {}).get(name, name): value for name, value in vars(call).items()}
    return types.SimpleNamespace(**{**defaults, **given, **more})


def write(target: Tensor, result: Tensor, name: str) -> Tensor:
    require(
        (target.shape, target.dtype) == (result.shape, result.dtype),
        "{} must be {} of {}, but is {} of {}",
        *(name, result.shape, result.dtype, target.shape, target.dtype),
    )
    return target.copy_(result)


def no_workspace(call: Any) -> Tensor:
    """An empty workspace, since foothill needs none."""
    first: Tensor = call.query if "query" in vars(call) else call.q_nope
    return first.new_empty(0, dtype=torch.uint8)


def define_graph_forms(operator: Callable[..., Any], schema: str, function: OfCall, unbuilt: str = "") -> None:
    """The .out form of an operator with several results, and the workspace of that."""
    name, _, rest = schema.partition("(")
    arguments, _, results = rest.partition(") -> ")

    def into(call: Any) -> tuple[Tensor, ...]:
        found = function(call)
        require(len(call.out) == len(found), "out must have {} tensors, but has {}", len(found), len(call.out))
        return tuple(
            write(target, result, f"out[{index}]") if result.numel() else target.zero_()
            for index, (target, result) in enumerate(zip(call.out, found, strict=True))
        )

    into.__doc__ = function.__doc__
    out = "Tensor(a!)[] out" if "*" in arguments else "*, Tensor(a!)[] out"
    bundled(operator, f"{name}.out({arguments}, Tensor? workspace=None, {out}) -> {results}", unbuilt)(into)
    bundled(operator, f"_{name}_get_max_workspace({arguments}) -> Tensor", composite=True)(no_workspace)


def trace_with_host_tensors(op: Any, function: OfCall) -> None:
    """Left to itself, torch.compile wants all the tensors of an operator on one device."""
    defaults = defaults_of(str(op._schema))

    def fake(*args: Any, **kwargs: Any) -> Any:
        return function(types.SimpleNamespace(**defaults | dict(zip(defaults, args, strict=False)) | kwargs))

    torch.library.register_fake(op, fake, allow_override=True)

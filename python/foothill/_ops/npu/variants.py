"""Operators that are another one with fewer arguments, or without its writes."""

import inspect
import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from foothill._ops.npu.namespace import NPU, operator, ops
from foothill._ops.registry import Function


def variant_of(base: Callable[..., Any], schema: str) -> Callable[[Function], Function]:
    """The function is given its own parameters, and as keywords those of `base` that the schema has."""
    names = {argument.name for argument in torch._C.parse_schema(schema).arguments}

    def define(function: Function) -> Function:
        taken = names & {
            *NPU.taken.get(base, inspect.signature(base).parameters),
            *inspect.signature(function).parameters,
        }
        return operator(schema, takes=taken)(function)

    return define


def add_functional(base: Callable[..., Any]) -> None:
    """NAME_functional writes to copies, and returns them after the other results."""
    schema = getattr(ops, base.__name__).default._schema
    written = [argument.name for argument in schema.arguments if argument.alias_info]
    arguments = re.sub(r"\(\w!\)", "", str(schema)).partition("(")[2].rpartition(" -> ")[0]
    results = ", ".join(["Tensor"] * (len(schema.returns) + len(written)))

    def functional(**given: Any) -> tuple[Tensor, ...]:
        copies = {name: given[name].clone() for name in written}
        found = base(**given | copies)
        return *([found] if isinstance(found, Tensor) else found or []), *copies.values()

    functional.__name__ = f"{base.__name__}_functional"
    functional.__doc__ = f"`{base.__name__}` on copies, which it returns."
    variant_of(base, f"{functional.__name__}({arguments} -> ({results})")(functional)

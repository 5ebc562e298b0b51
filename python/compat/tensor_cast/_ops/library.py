from collections.abc import Callable
from typing import Any

import torch

from foothill import _core
from foothill._ops import calls

WORKS: dict[Any, Callable[..., _core.Work]] = {}

_library = torch.library.Library("tensor_cast", "DEF")


def define(schema: str, shape: Callable[..., Any], work: Callable[..., _core.Work] | None = None) -> Any:
    """`work` takes the result and then the arguments. Without it, the operator only moves its tensors."""
    name = _library.define(schema)
    _library.impl(name, shape, "CompositeExplicitAutograd")
    op = getattr(torch.ops.tensor_cast, name).default
    if work is not None:
        WORKS[op] = work
    return op


def work_as(name: str) -> Callable[..., _core.Work]:
    """The work of the device's operator of this name, on the same tensors."""
    return lambda result, *arguments: calls.named_work(name, arguments, result)

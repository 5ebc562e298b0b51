from collections.abc import Callable
from typing import Any

import torch

from foothill import _calls, _core
from tensor_cast.performance_model.op_invoke_info import OpInvokeInfo

_library = torch.library.Library("tensor_cast", "DEF")


def define(schema: str, shape: Callable[..., Any], work: Callable[..., _core.Work] | None = None) -> Any:
    """`work` takes the result and then the arguments. Without it, the operator only moves its tensors."""
    name = _library.define(schema)
    _library.impl(name, shape, "CompositeExplicitAutograd")
    op = getattr(torch.ops.tensor_cast, name).default
    if work is not None:
        OpInvokeInfo._works[op] = work
    return op


def work_as(name: str) -> Callable[..., _core.Work]:
    """The work of the device's operator of this name, on the same tensors."""
    return lambda result, *arguments: _calls.named_work(name, arguments, result)

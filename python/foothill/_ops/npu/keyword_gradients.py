"""Gradients of operators with keyword-only tensors, which torch.library.register_autograd refuses."""

import types
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from foothill._ops.npu.namespace import ops
from foothill._ops.registry import Function

_library = torch.library.Library("npu", "FRAGMENT")


def gradient_of(function: Callable[..., Any], output: int = 0) -> Callable[[Function], Function]:
    """As the registry's, for one of several results."""
    op = getattr(ops, function.__name__).default
    defaults = {argument.name: argument.default_value for argument in op._schema.arguments}

    def register(gradients: Function) -> Function:
        class Fused(torch.autograd.Function):
            @staticmethod
            def forward(ctx: Any, *values: Any) -> Any:
                with torch._C._AutoDispatchBelowAutograd():
                    results = op(**dict(zip(defaults, values, strict=True)))
                ctx.save_for_backward(*(each if isinstance(each, Tensor) else None for each in values), *results)
                ctx.others = {
                    name: each for name, each in zip(defaults, values, strict=True) if not isinstance(each, Tensor)
                }
                ctx.mark_non_differentiable(*results[:output], *results[output + 1 :])
                return results

            @staticmethod
            def backward(ctx: Any, *upstream: Tensor) -> Any:
                saved = ctx.saved_tensors
                given = dict(zip(defaults, saved, strict=False)) | ctx.others
                found = gradients(types.SimpleNamespace(**given, results=saved[len(defaults) :]), upstream[output])
                return tuple(
                    found.get(name) if wanted else None
                    for name, wanted in zip(defaults, ctx.needs_input_grad, strict=True)
                )

        def kernel(*args: Any, **kwargs: Any) -> Any:
            return Fused.apply(*(defaults | dict(zip(defaults, args, strict=False)) | kwargs).values())

        _library.impl(function.__name__, kernel, "Autograd")
        return gradients

    return register

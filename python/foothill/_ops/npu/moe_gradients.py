"""The registry's gradient_of for operators with keyword-only tensors, which register_autograd refuses."""

import types
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from foothill._ops.npu.namespace import ops
from foothill._ops.registry import Function


def gradient_of(function: Callable[..., Any], outputs: Sequence[int] = (0,)) -> Callable[[Function], Function]:
    op = getattr(ops, function.__name__).default
    defaults = {argument.name: argument.default_value for argument in op._schema.arguments}

    def register(gradients: Function) -> Function:
        class Fused(torch.autograd.Function):
            @staticmethod
            def forward(ctx: Any, *given: Any) -> Any:
                with torch._C._AutoDispatchBelowAutograd():
                    output = op(**dict(zip(defaults, given, strict=True)))
                results = output if isinstance(output, tuple) else (output,)
                ctx.save_for_backward(*(each if isinstance(each, Tensor) else None for each in (*given, *results)))
                ctx.others = [None if isinstance(each, Tensor) else each for each in (*given, *results)]
                others = [each for index, each in enumerate(results) if index not in outputs]
                ctx.mark_non_differentiable(*(each for each in others if isinstance(each, Tensor)))
                return output

            @staticmethod
            def backward(ctx: Any, *upstream: Tensor) -> Any:
                values = [
                    other if own is None else own for own, other in zip(ctx.saved_tensors, ctx.others, strict=True)
                ]
                call = types.SimpleNamespace(
                    **dict(zip(defaults, values, strict=False)), results=values[len(defaults) :]
                )
                found = gradients(call, *(upstream[index] for index in outputs))
                wanted = zip(defaults, ctx.needs_input_grad, strict=True)
                return tuple(found.get(name) if is_wanted else None for name, is_wanted in wanted)

        def kernel(*args: Any, **kwargs: Any) -> Any:
            return Fused.apply(*(defaults | dict(zip(defaults, args, strict=False)) | kwargs).values())

        torch.library.impl(op.name(), "Autograd", kernel)
        return gradients

    return register

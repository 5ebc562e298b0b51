"""Gives an operator its gradient. torch.library.register_autograd would refuse keyword-only tensors."""

import types
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor


def below_autograd(op: Any, keys: Any, *args: Any, **kwargs: Any) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return op.redispatch(keys & torch._C._after_autograd_keyset, *args, **kwargs)


def is_recorded(*args: Any, **kwargs: Any) -> bool:
    return torch.is_grad_enabled() and torch._C._any_requires_grad(*args, **kwargs)


def kernel_for(op: Any, gradients: Callable[..., Any], outputs: Sequence[int]) -> Callable[..., Any]:
    """For the Autograd key. Only the results in `outputs` are differentiable."""
    defaults = {argument.name: argument.default_value for argument in op._schema.arguments}

    def forward(ctx: Any, keys: Any, *given: Any) -> Any:
        output = below_autograd(op, keys, **dict(zip(defaults, given, strict=True)))
        results = output if isinstance(output, tuple) else (output,)
        ctx.save_for_backward(*(each if isinstance(each, Tensor) else None for each in (*given, *results)))
        ctx.others = [None if isinstance(each, Tensor) else each for each in (*given, *results)]
        others = [each for index, each in enumerate(results) if index not in outputs]
        ctx.mark_non_differentiable(*(each for each in others if isinstance(each, Tensor)))
        return output

    def backward(ctx: Any, *upstream: Tensor) -> Any:
        values = [other if own is None else own for own, other in zip(ctx.saved_tensors, ctx.others, strict=True)]
        call = types.SimpleNamespace(**dict(zip(defaults, values, strict=False)), results=values[len(defaults) :])
        found = gradients(call, *(upstream[index] for index in outputs))
        wanted = zip(defaults, ctx.needs_input_grad[1:], strict=True)
        return None, *(found.get(name) if is_wanted else None for name, is_wanted in wanted)

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    node: Any = type(op._opname.title().replace("_", ""), (torch.autograd.Function,), methods)

    def kernel(keys: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_recorded(*args, **kwargs):
            return below_autograd(op, keys, *args, **kwargs)
        return node.apply(keys, *(defaults | dict(zip(defaults, args, strict=False)) | kwargs).values())

    return kernel

"""What backward() does on reaching a fused operator that has no gradient on the device."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from foothill._device import pitfalls
from foothill._ops.gradients import below_autograd, is_recorded

# Through any other, the gradient just stops.
RAISING = ("npu_add_rms_norm", "npu_interleave_rope", "npu_moe_gating_top_k_softmax", "npu_apply_rotary_pos_emb")


class _NoGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, name: str, results: list[Tensor], *inputs: Tensor) -> tuple[Tensor, ...]:
        ctx.operator = name
        ctx.set_materialize_grads(False)
        ctx.mark_dirty(*(each for each in inputs if _is_among(each, results)))
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor | None) -> tuple[None, ...]:
        if ctx.operator.partition("::")[2] in RAISING:
            pitfalls.refuse(
                "no-derivative", ctx.operator, RuntimeError, f"derivative for '{ctx.operator}' is not implemented"
            )
        else:
            pitfalls.note("no-gradient", ctx.operator)
        return (None,) * len(ctx.needs_input_grad)


def _is_among(tensor: Tensor, tensors: list[Tensor]) -> bool:
    return any(tensor is each for each in tensors)


def kernel_for(op: Any) -> Callable[..., Any]:
    def kernel(keys: Any, *args: Any, **kwargs: Any) -> Any:
        results = below_autograd(op, keys, *args, **kwargs)
        if is_recorded(*args, **kwargs):
            inputs = {id(each): each for each in tree_leaves((args, kwargs)) if getattr(each, "requires_grad", False)}
            # A parameter that is updated in place stays a leaf.
            kept = [each for each in inputs.values() if (each if each._base is None else each._base).is_leaf]
            tensors = [each for each in tree_leaves(results) if isinstance(each, Tensor)]
            if floats := [each for each in tensors if each.is_floating_point() and not _is_among(each, kept)]:
                _NoGradient.apply(op._schema.name, floats, *inputs.values())
        return results

    return kernel


def has_gradient(op: Any) -> bool:
    return any(op.has_kernel_for_dispatch_key(key) for key in ("Autograd", "CompositeImplicitAutograd"))

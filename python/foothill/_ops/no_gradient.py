"""What backward() does on reaching a fused operator that has no gradient on the device."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from foothill._device import pitfalls
from foothill._ops.calls import tensors_in

# Through any other, the gradient just stops.
RAISING = ("npu_add_rms_norm", "npu_interleave_rope", "npu_moe_gating_top_k_softmax", "npu_apply_rotary_pos_emb")

_KEY = "AutogradPrivateUse1"
_libraries: dict[str, torch.library.Library] = {}


class _NoGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, name: str, results: list[Tensor], *inputs: Tensor) -> tuple[Tensor, ...]:
        ctx.operator, ctx.count = name, len(inputs)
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
        return (None,) * (2 + ctx.count)


def _is_among(tensor: Tensor, tensors: list[Tensor]) -> bool:
    return any(tensor is each for each in tensors)


def _guard(op: Any) -> None:
    def kernel(keys: Any, *args: Any, **kwargs: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            results = op.redispatch(keys & torch._C._after_autograd_keyset, *args, **kwargs)
        if torch.is_grad_enabled() and torch._C._any_requires_grad(*args, **kwargs):
            inputs = list(
                {id(each): each for each in tensors_in([args, [*kwargs.values()]]) if each.requires_grad}.values()
            )
            # A parameter that is updated in place stays a leaf.
            kept = [each for each in inputs if (each if each._base is None else each._base).is_leaf]
            if floats := [
                each for each in tensors_in(results) if each.is_floating_point() and not _is_among(each, kept)
            ]:
                _NoGradient.apply(op._schema.name, floats, *inputs)  # type: ignore[no-untyped-call]
        return results

    if op.namespace not in _libraries:
        _libraries[op.namespace] = torch.library.Library(op.namespace, "IMPL")
    _libraries[op.namespace].impl(op, kernel, _KEY, with_keyset=True)


def has_gradient(op: Any) -> bool:
    return any(op.has_kernel_for_dispatch_key(key) for key in ("Autograd", "CompositeImplicitAutograd"))


def guard(packets: Iterable[Any]) -> None:
    """Call it once their gradients are registered."""
    for packet in packets:
        for op in (getattr(packet, overload) for overload in packet.overloads()):
            if op._schema.returns and not has_gradient(op):
                _guard(op)

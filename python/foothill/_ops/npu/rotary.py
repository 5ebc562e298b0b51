from typing import Any

import torch
from torch import Tensor

from foothill._ops import kernels
from foothill._ops.npu.namespace import gradient_of, operator, ops
from foothill._ops.registry import Gradients, require, trap, unbuilt


def _is_interleaved(rotary_mode: str) -> bool:
    unbuilt(rotary_mode=rotary_mode not in ("half", "interleave"))
    return rotary_mode == "interleave"


def rotated(x: Tensor, rotary_mode: str, matrix: Tensor | None) -> Tensor:
    if matrix is not None:
        return x @ matrix.float()
    first, second = x.unflatten(-1, (-1, 2)).unbind(-1) if _is_interleaved(rotary_mode) else x.chunk(2, -1)
    return torch.stack([-second, first], -1 if _is_interleaved(rotary_mode) else -2).flatten(-2)


@operator("npu_rotary_mul(Tensor self, Tensor r1, Tensor r2, str rotary_mode='half', Tensor? rotate=None) -> Tensor")
def npu_rotary_mul(self: Tensor, r1: Tensor, r2: Tensor, rotary_mode: str, rotate: Tensor | None) -> Tensor:
    if rotate is None:
        return kernels.rotary(self, r1, r2, _is_interleaved(rotary_mode))
    x = self.float()
    return self.new_empty(self.shape).copy_(x * r1 + rotated(x, rotary_mode, rotate) * r2)


@operator(
    "npu_rotary_mul_backward(Tensor grad, Tensor self, Tensor r1, Tensor r2, str rotary_mode='half', "
    "Tensor? rotate=None) -> (Tensor, Tensor, Tensor)"
)
def npu_rotary_mul_backward(
    grad: Tensor, self: Tensor, r1: Tensor, r2: Tensor, rotary_mode: str, rotate: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    upstream, x = grad.float().contiguous(), self.float()
    # The built-in rotations are their own transposes, negated.
    back = (
        -rotated(upstream * r2, rotary_mode, None) if rotate is None else rotated(upstream * r2, rotary_mode, rotate.mT)
    )
    to_cos, to_sin = (
        (upstream * x).sum_to_size(r1.shape),
        (upstream * rotated(x, rotary_mode, rotate)).sum_to_size(r2.shape),
    )
    return (upstream * r1 + back).to(self.dtype), to_cos.to(r1.dtype), to_sin.to(r2.dtype)


@gradient_of(npu_rotary_mul)
def _(call: Any, upstream: Tensor) -> Gradients:
    found = ops.npu_rotary_mul_backward(upstream, call.self, call.r1, call.r2, call.rotary_mode, call.rotate)
    return dict(zip(("self", "r1", "r2"), found, strict=True))


@operator("npu_interleave_rope(Tensor x, Tensor cos, Tensor sin) -> Tensor")
def npu_interleave_rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    require(x.dim() == 4 and x.shape[3] % 2 == 0, "x must be [batch, heads, sequence, 64], but has shape {}", x.shape)
    trap("head-size", "npu_interleave_rope", lambda: x.shape[3] != 64)
    return kernels.rotary(torch.cat([x[..., 0::2], x[..., 1::2]], -1), cos, sin, False)


@operator(
    "npu_apply_rotary_pos_emb(Tensor query, Tensor key, Tensor cos, Tensor sin, str layout='BSND', "
    "str rotary_mode='half') -> (Tensor, Tensor)"
)
def npu_apply_rotary_pos_emb(
    query: Tensor, key: Tensor, cos: Tensor, sin: Tensor, layout: str, rotary_mode: str
) -> tuple[Tensor, Tensor]:
    """Writes in place, though the vendor's schema does not say so. The race check knows."""
    unbuilt(layout=layout not in ("BSND", "SBND", "BNSD", "TND", "BSH"))
    trap("head-size", "npu_apply_rotary_pos_emb", lambda: query.shape[-1] not in (64, 128))
    turned = [kernels.rotary(tensor, cos, sin, _is_interleaved(rotary_mode)) for tensor in (query, key)]
    return query.copy_(turned[0]), key.copy_(turned[1])

from typing import Any

import torch
from torch import Tensor

from foothill._ops import kernels
from foothill._ops.npu.namespace import gradient_of, operator, ops
from foothill._ops.registry import Gradients, require

_FAST_GELU = 1.702


def _halves(x: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    require(x.shape[dim] % 2 == 0, "dimension {} of shape {} does not split in two", dim, x.shape)
    half = x.shape[dim] // 2
    return x.narrow(dim, 0, half), x.narrow(dim, half, half)


def _gelu(approximate: str) -> str:
    require(approximate in ("none", "tanh"), "approximate must be 'none' or 'tanh', but is {!r}", approximate)
    return "gelu_tanh" if approximate == "tanh" else "gelu_erf"


def _approximation(number: int) -> str:
    require(number in (0, 1), "approximate must be 0 (erf) or 1 (tanh), but is {}", number)
    return "tanh" if number else "none"


@operator("npu_swiglu(Tensor self, int dim=-1) -> Tensor")
def npu_swiglu(self: Tensor, dim: int) -> Tensor:
    return kernels.gated(*_halves(self, dim), "silu")


@operator("npu_swiglu_backward(Tensor grad, Tensor self, int dim=-1) -> Tensor")
def npu_swiglu_backward(grad: Tensor, self: Tensor, dim: int) -> Tensor:
    gate, value = _halves(self.float(), dim)
    to_gate = torch.ops.aten.silu_backward(grad * value, gate)
    return torch.cat([to_gate, grad * kernels.gated(gate, None, "silu")], dim).to(self.dtype)


@gradient_of(npu_swiglu)
def _swiglu(call: Any, upstream: Tensor) -> Gradients:
    return {"self": ops.npu_swiglu_backward(upstream, call.self, call.dim)}


@operator("npu_geglu(Tensor self, int dim=-1, int approximate=1, bool activate_left=False) -> (Tensor, Tensor)")
def npu_geglu(self: Tensor, dim: int, approximate: int, activate_left: bool) -> tuple[Tensor, Tensor]:
    value, gate = _halves(self, dim)[:: -1 if activate_left else 1]
    activation = _gelu(_approximation(approximate))
    return kernels.gated(gate, value, activation), kernels.gated(gate, None, activation)


@operator(
    "npu_geglu_grad(Tensor grad, Tensor self, Tensor gelu, int dim=-1, int approximate=1, "
    "bool activate_left=False) -> Tensor"
)
def npu_geglu_grad(grad: Tensor, self: Tensor, gelu: Tensor, dim: int, approximate: int, activate_left: bool) -> Tensor:
    order = -1 if activate_left else 1
    value, gate = _halves(self.float(), dim)[::order]
    to_gate = torch.ops.aten.gelu_backward(grad * value, gate, approximate=_approximation(approximate))
    return torch.cat([grad.float() * gelu, to_gate][::order], dim).to(self.dtype)


@gradient_of(npu_geglu)
def _geglu(call: Any, upstream: Tensor) -> Gradients:
    return {
        "self": ops.npu_geglu_grad(upstream, call.self, call.results[1], call.dim, call.approximate, call.activate_left)
    }


@operator("npu_gelu(Tensor self, *, str approximate='none') -> Tensor")
def npu_gelu(self: Tensor, *, approximate: str) -> Tensor:
    return kernels.gated(self, None, _gelu(approximate))


@operator("npu_gelu_backward(Tensor grad, Tensor self, *, str approximate='none') -> Tensor")
def npu_gelu_backward(grad: Tensor, self: Tensor, *, approximate: str) -> Tensor:
    found: Tensor = torch.ops.aten.gelu_backward(grad, self, approximate=approximate)
    return found


@gradient_of(npu_gelu)
def _plain_gelu(call: Any, upstream: Tensor) -> Gradients:
    return {"self": ops.npu_gelu_backward(upstream, call.self, approximate=call.approximate)}


@operator("npu_fast_gelu(Tensor self) -> Tensor")
def npu_fast_gelu(self: Tensor) -> Tensor:
    return kernels.gated(self, None, "gelu_sigmoid")


@operator("npu_fast_gelu_backward(Tensor grad, Tensor self) -> Tensor")
def npu_fast_gelu_backward(grad: Tensor, self: Tensor) -> Tensor:
    # x sigmoid(cx) is silu(cx) / c.
    found: Tensor = torch.ops.aten.silu_backward(grad.float(), self.float() * _FAST_GELU)
    return found.to(self.dtype)


@gradient_of(npu_fast_gelu)
def _fast_gelu(call: Any, upstream: Tensor) -> Gradients:
    return {"self": ops.npu_fast_gelu_backward(upstream, call.self)}

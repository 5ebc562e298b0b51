from typing import Any

import torch
from torch import Tensor

from foothill._ops import kernels
from foothill._ops.npu.namespace import gradient_of, operator, ops
from foothill._ops.registry import Gradients, has_values, is_known, require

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
    """SiLU of the first half, times the second."""
    return kernels.gated(*_halves(self, dim), "silu")


@operator("npu_swiglu_backward(Tensor grad_output, Tensor self, int dim=-1) -> Tensor")
def npu_swiglu_backward(grad_output: Tensor, self: Tensor, dim: int) -> Tensor:
    """The gradient of `npu_swiglu`."""
    gate, value = _halves(self.float(), dim)
    to_gate = torch.ops.aten.silu_backward(grad_output * value, gate)
    return torch.cat([to_gate, grad_output * kernels.gated(gate, None, "silu")], dim).to(self.dtype)


@gradient_of(npu_swiglu)
def _swiglu(call: Any, upstream: Tensor) -> Gradients:
    return {"self": ops.npu_swiglu_backward(upstream, call.self, call.dim)}


@operator(
    "npu_clipped_swiglu(Tensor x, *, Tensor? group_index=None, int dim=-1, float alpha=1.702, float limit=7.0, "
    "float bias=1.0, bool interleaved=True) -> Tensor"
)
def npu_clipped_swiglu(
    x: Tensor, group_index: Tensor | None, dim: int, alpha: float, limit: float, bias: float, interleaved: bool
) -> Tensor:
    """a sigmoid(alpha a) (b + bias), of clipped halves or neighbours. Only the groups' rows are written."""
    wide, dim = x.float(), dim % x.dim()
    gate, value = _halves(wide, dim)
    if interleaved:
        gate, value = wide.unflatten(dim, (gate.shape[dim], 2)).unbind(dim + 1)
    gate = gate.clamp(max=limit)
    output = (gate * torch.sigmoid(alpha * gate) * (value.clamp(-limit, limit) + bias)).to(x.dtype).contiguous()
    if group_index is not None and has_values(x) and is_known(group_index):
        rows = torch.arange(x.shape[:dim].numel()).view(*x.shape[:dim], *[1] * (x.dim() - dim))
        unused = (rows >= group_index.sum()).expand_as(output)
        kernels.leaves_undefined(0, unused)
        output.masked_fill_(unused, 0)
    return output


@operator("npu_gelu_mul(Tensor input, *, str approximate='none') -> Tensor")
def npu_gelu_mul(input: Tensor, approximate: str) -> Tensor:
    """GELU of the first half, times the second."""
    return kernels.gated(*_halves(input, -1), _gelu(approximate))


@operator("npu_geglu(Tensor self, int dim=-1, int approximate=1, bool activate_left=False) -> (Tensor, Tensor)")
def npu_geglu(self: Tensor, dim: int, approximate: int, activate_left: bool) -> tuple[Tensor, Tensor]:
    """One half times GELU of the other, and then that GELU."""
    value, gate = _halves(self, dim)[:: -1 if activate_left else 1]
    activation = _gelu(_approximation(approximate))
    return kernels.gated(gate, value, activation), kernels.gated(gate, None, activation)


@operator(
    "npu_geglu_grad(Tensor grad_output, Tensor self, Tensor gelu, int dim=-1, int approximate=1, "
    "bool activate_left=False) -> Tensor"
)
def npu_geglu_grad(
    grad_output: Tensor, self: Tensor, gelu: Tensor, dim: int, approximate: int, activate_left: bool
) -> Tensor:
    """The gradient of `npu_geglu`."""
    order = -1 if activate_left else 1
    value, gate = _halves(self.float(), dim)[::order]
    to_gate = torch.ops.aten.gelu_backward(grad_output * value, gate, approximate=_approximation(approximate))
    return torch.cat([grad_output.float() * gelu, to_gate][::order], dim).to(self.dtype)


@gradient_of(npu_geglu)
def _geglu(call: Any, upstream: Tensor) -> Gradients:
    return {
        "self": ops.npu_geglu_grad(upstream, call.self, call.results[1], call.dim, call.approximate, call.activate_left)
    }


@operator("npu_gelu(Tensor self, *, str approximate='none') -> Tensor")
def npu_gelu(self: Tensor, *, approximate: str) -> Tensor:
    """GELU, exact or with tanh."""
    return kernels.gated(self, None, _gelu(approximate))


@operator("npu_gelu_backward(Tensor grad_output, Tensor self, *, str approximate='none') -> Tensor")
def npu_gelu_backward(grad_output: Tensor, self: Tensor, *, approximate: str) -> Tensor:
    """The gradient of `npu_gelu`."""
    found: Tensor = torch.ops.aten.gelu_backward(grad_output, self, approximate=approximate)
    return found


@gradient_of(npu_gelu)
def _plain_gelu(call: Any, upstream: Tensor) -> Gradients:
    return {"self": ops.npu_gelu_backward(upstream, call.self, approximate=call.approximate)}


@operator("npu_fast_gelu(Tensor self) -> Tensor")
def npu_fast_gelu(self: Tensor) -> Tensor:
    """x sigmoid(1.702 x)."""
    return kernels.gated(self, None, "gelu_sigmoid")


@operator("fast_gelu(Tensor self) -> Tensor")
def fast_gelu(self: Tensor) -> Tensor:
    """The older name of `npu_fast_gelu`."""
    return npu_fast_gelu(self)


@operator("npu_fast_gelu_backward(Tensor grad, Tensor self) -> Tensor")
def npu_fast_gelu_backward(grad: Tensor, self: Tensor) -> Tensor:
    """The gradient of `npu_fast_gelu`."""
    # x sigmoid(cx) is silu(cx) / c.
    found: Tensor = torch.ops.aten.silu_backward(grad.float(), self.float() * _FAST_GELU)
    return found.to(self.dtype)


@gradient_of(fast_gelu)
@gradient_of(npu_fast_gelu)
def _fast_gelu(call: Any, upstream: Tensor) -> Gradients:
    return {"self": ops.npu_fast_gelu_backward(upstream, call.self)}


@operator("npu_silu(Tensor self) -> Tensor")
def npu_silu(self: Tensor) -> Tensor:
    """x sigmoid(x)."""
    return kernels.gated(self, None, "silu")


@operator("npu_silu_(Tensor(a!) self) -> Tensor(a!)")
def npu_silu_(self: Tensor) -> Tensor:
    """`npu_silu` in place."""
    return self.copy_(npu_silu(self))


@operator("npu_silu_backward(Tensor grad_output, Tensor x0, Tensor x1) -> Tensor")
def npu_silu_backward(grad_output: Tensor, x0: Tensor, x1: Tensor) -> Tensor:
    """The gradient of `npu_silu`, from its input and its result."""
    gate = x0.float().sigmoid()
    return (grad_output * (gate + x1 * (1 - gate))).to(x0.dtype)


@gradient_of(npu_silu)
def _silu(call: Any, upstream: Tensor) -> Gradients:
    return {"self": ops.npu_silu_backward(upstream, call.self, call.results[0])}

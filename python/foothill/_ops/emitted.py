"""The operators that the compiler emits beyond torch_npu's.

They keep the vendor's names, so that a report reads like a profile from a card.
"""

import torch
from torch import Tensor

from foothill._ops import kernels
from foothill._ops.registry import Namespace, require

mindiesd = Namespace("mindiesd")
_npu = Namespace("npu")


@mindiesd.operator(
    "adaln(Tensor x, Tensor scale, Tensor shift, Tensor? weight=None, Tensor? bias=None, float epsilon=1e-05) -> Tensor"
)
def adaln(
    x: Tensor,
    scale: Tensor,
    shift: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    epsilon: float,
) -> Tensor:
    return kernels.modulated_norm(x, scale, shift, weight, bias, epsilon)[0]


@mindiesd.operator("muls_add(Tensor x, Tensor y, float scale) -> Tensor")
def muls_add(x: Tensor, y: Tensor, scale: float) -> Tensor:
    dtype = torch.promote_types(torch.result_type(x, scale), y.dtype)
    return torch.add(y.to(torch.promote_types(dtype, torch.float32)), x, alpha=scale).to(dtype).contiguous()


@_npu.operator("npu_swiglu_pair(Tensor gate, Tensor value) -> Tensor")
def npu_swiglu_pair(gate: Tensor, value: Tensor) -> Tensor:
    """npu_swiglu, as if the two projections before it had been merged into one."""
    require(gate.shape == value.shape, "the gate {} and the value {} must have one shape", gate.shape, value.shape)
    return kernels.gated(gate, value, "silu")

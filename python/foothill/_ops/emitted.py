"""The operators that the compiler emits beyond torch_npu's.

They keep the vendor's names, so that a report reads like a profile from a card.
"""

import torch
from torch import Tensor

from foothill._ops import kernels
from foothill._ops.registry import Namespace, require

mindiesd = Namespace("mindiesd")
_npu = Namespace("npu")


def multiply_add(x: Tensor, factor: Tensor, y: Tensor, dtype: torch.dtype) -> Tensor:
    """In fp32, and rounded once."""
    return (x.float() * factor.float() + y.float()).to(dtype).contiguous()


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


@mindiesd.operator("gather_scale_shift(Tensor x, Tensor scale_table, Tensor shift_table, Tensor indices) -> Tensor")
def gather_scale_shift(x: Tensor, scale_table: Tensor, shift_table: Tensor, indices: Tensor) -> Tensor:
    scale, shift = (table.index_select(0, indices) for table in (scale_table, shift_table))
    return multiply_add(x, 1 + scale.float(), shift, x.dtype)


@mindiesd.operator("gather_residual_gate(Tensor residual, Tensor value, Tensor gate_table, Tensor indices) -> Tensor")
def gather_residual_gate(residual: Tensor, value: Tensor, gate_table: Tensor, indices: Tensor) -> Tensor:
    return multiply_add(value, gate_table.index_select(0, indices), residual, value.dtype)


@_npu.operator("npu_swiglu_pair(Tensor gate, Tensor value) -> Tensor")
def npu_swiglu_pair(gate: Tensor, value: Tensor) -> Tensor:
    """npu_swiglu, as if the two projections before it had been merged into one."""
    require(gate.shape == value.shape, "the gate {} and the value {} must have one shape", gate.shape, value.shape)
    return kernels.gated(gate, value, "silu")

"""The vendor's small Triton kernels, and its call to set the clock."""

import warnings

import torch
from torch import Tensor

from foothill._ops import kernels
from foothill._ops.emitted import mindiesd, multiply_add
from foothill._ops.registry import require

LARGEST_FREQUENCY = 2**32 - 1


@mindiesd.operator("residual_gate_add(Tensor x, Tensor y, Tensor gate) -> Tensor")
def residual_gate_add(x: Tensor, y: Tensor, gate: Tensor) -> Tensor:
    return multiply_add(y, gate, x, x.dtype)


@mindiesd.operator("scale_shift(Tensor x, Tensor scale, Tensor shift) -> Tensor")
def scale_shift(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    return multiply_add(x, 1 + scale.float(), shift, x.dtype)


@mindiesd.operator("swiglu(Tensor x) -> Tensor")
def swiglu(x: Tensor) -> Tensor:
    """The gate is the second half; in npu_swiglu it is the first."""
    require(x.dim() > 0 and x.shape[-1] % 2 == 0, "the last dimension must be even, but the shape is {}", x.shape)
    value, gate = x.chunk(2, -1)
    return kernels.gated(gate, value, "silu")


@mindiesd.operator("frequency_regulator(int freq) -> Tensor", composite=True)
def frequency_regulator(freq: int) -> Tensor:
    require(0 <= freq <= LARGEST_FREQUENCY, "freq must be in range [0, {}], but is {}", LARGEST_FREQUENCY, freq)
    warnings.warn(
        "foothill: frequency_regulator is not modelled; predicted times are at the chip's own clock", stacklevel=2
    )
    return torch.zeros(1, dtype=torch.int64, device="npu")

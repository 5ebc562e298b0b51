"""Casts between dtypes."""

from typing import Any

import torch
from torch import Tensor

from foothill._ops.npu.namespace import gradient_of, operator, ops
from foothill._ops.registry import Gradients, dtype_of, needs_small_floats
from foothill._ops.small_floats import FLOAT4, HIFLOAT8, decode, encode, kind_of, pack_nibbles

_IN_BYTES = (HIFLOAT8, *FLOAT4, "int4")


@operator("npu_dtype_cast(Tensor self, int dtype, int? input_dtype=None) -> Tensor")
def npu_dtype_cast(self: Tensor, dtype: int, input_dtype: int | None) -> Tensor:
    """A copy in another dtype, float64 included. hifloat8 and the 4-bit dtypes are held in uint8."""
    source, kind = (kind_of("npu_dtype_cast", number, self.dtype) for number in (input_dtype, dtype))
    values = decode(self, source) if source in _IN_BYTES else self
    if kind == "int4":
        needs_small_floats("npu_dtype_cast", kind)
        return pack_nibbles(values.to(torch.int8))
    if kind in _IN_BYTES:
        return encode(values.float(), kind, saturating=False)
    return values.to(dtype_of(dtype, self.dtype, None, "dtype"), copy=True)


@operator("_npu_dtype_cast(Tensor self, ScalarType dtype) -> Tensor", composite=True)
def _npu_dtype_cast(self: Tensor, dtype: torch.dtype) -> Tensor:
    """`dtype_cast` to one of PyTorch's dtypes."""
    result: Tensor = ops.npu_dtype_cast(self, dtype)
    return result


@operator(
    "npu_dtype_cast_backward(Tensor grad, ScalarType dtype, int? grad_dtype=None, int? input_dtype=None) -> Tensor",
    composite=True,
)
def npu_dtype_cast_backward(
    grad: Tensor, dtype: torch.dtype, grad_dtype: int | None, input_dtype: int | None
) -> Tensor:
    result: Tensor = ops.npu_dtype_cast(grad, dtype if input_dtype is None else input_dtype, grad_dtype)
    return result


@gradient_of(npu_dtype_cast)
def _(call: Any, upstream: Tensor) -> Gradients:
    return {"self": ops.npu_dtype_cast_backward(upstream, call.self.dtype)}

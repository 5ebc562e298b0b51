"""Casts between storage layouts."""

import functools
import types
import warnings

from torch import Tensor

from foothill._ops.formats import Format, set_format
from foothill._ops.npu.namespace import operator
from foothill._ops.registry import dtype_of, require, unbuilt

config = types.SimpleNamespace(allow_internal_format=False)  # torch.npu.config

_INTERNAL = (Format.NC1HWC0, Format.FRACTAL_Z, Format.FRACTAL_NZ)


@functools.cache
def _warn_once() -> None:
    warnings.warn("With torch.npu.config.allow_internal_format off, tensors keep their base format.", stacklevel=2)


def _label(tensor: Tensor, number: int) -> Tensor:
    unbuilt(acl_format=number not in tuple(Format))
    require(tensor.device.type != "cpu", "expected a tensor on the device")
    refused = number in _INTERNAL and not config.allow_internal_format
    if refused:
        _warn_once()
    set_format(tensor, None if refused else Format(number))
    return tensor


@operator("npu_format_cast(Tensor self, int acl_format) -> Tensor", composite=True)
def npu_format_cast(self: Tensor, acl_format: int) -> Tensor:
    return _label(self.clone(), acl_format)


@operator("npu_format_cast_(Tensor(a!) self, int acl_format) -> Tensor(a!)", composite=True)
def npu_format_cast_(self: Tensor, acl_format: int) -> Tensor:
    _label(self, acl_format).detach().mul_(1)  # the device rewrites every byte
    return self


@operator("npu_dtype_cast(Tensor self, int dtype) -> Tensor", composite=True)
def npu_dtype_cast(self: Tensor, dtype: int) -> Tensor:
    return self.to(dtype_of(dtype, self.dtype, None, "dtype"), copy=True)

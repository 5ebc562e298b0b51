"""Storage layouts. Values and shapes never depend on one, so here a format is a label on the storage."""

import enum
import functools
import types
import warnings

from torch import Tensor

from foothill._ops.npu.namespace import operator
from foothill._ops.registry import require, unbuilt


class Format(enum.IntEnum):
    NCHW = 0
    NHWC = 1
    ND = 2
    NC1HWC0 = 3
    FRACTAL_Z = 4
    NDHWC = 27
    FRACTAL_NZ = 29
    NCDHW = 30


config = types.SimpleNamespace(allow_internal_format=False)  # torch.npu.config

_INTERNAL = (Format.NC1HWC0, Format.FRACTAL_Z, Format.FRACTAL_NZ)


def get_npu_format(tensor: Tensor) -> Format:
    base = {4: Format.NCHW, 5: Format.NCDHW}.get(tensor.dim(), Format.ND)
    label: Format | None = getattr(tensor.untyped_storage(), "_npu_format", None)
    return base if label is None else label


@functools.cache
def _warn_once() -> None:
    warnings.warn("With torch.npu.config.allow_internal_format off, tensors keep their base format.", stacklevel=2)


def _label(tensor: Tensor, number: int) -> Tensor:
    unbuilt(acl_format=number not in tuple(Format))
    require(tensor.device.type != "cpu", "expected a tensor on the device")
    refused = number in _INTERNAL and not config.allow_internal_format
    if refused:
        _warn_once()
    vars(tensor.untyped_storage())["_npu_format"] = None if refused else Format(number)
    return tensor


@operator(composite=True)
def npu_format_cast(self: Tensor, acl_format: int) -> Tensor:
    return _label(self.clone(), acl_format)


@operator(mutates=["self"], composite=True)
def npu_format_cast_(self: Tensor, acl_format: int) -> Tensor:
    _label(self, acl_format).detach().mul_(1)  # the device rewrites every byte
    return self

"""Casts between storage layouts."""

import functools
import math
import types
import warnings
from collections.abc import Sequence

import torch
from torch import Tensor

from foothill._device import backend
from foothill._ops.formats import Format, get_npu_format, keep_formats_in_copies, set_format
from foothill._ops.npu.namespace import operator
from foothill._ops.registry import require, series, unbuilt
from foothill._ops.small_floats import SMALL_FLOATS, kind_of

config = types.SimpleNamespace(allow_internal_format=False)  # torch.npu.config
keep_formats_in_copies()

_DTYPES = "*, int? customize_dtype=None, int? input_dtype=None"
_TILE, _TILE_BYTES = 16, 32


@functools.cache
def _warn_once() -> None:
    warnings.warn("With torch.npu.config.allow_internal_format off, tensors keep their base format.", stacklevel=2)


def _label(tensor: Tensor, number: int, *dtypes: int | None) -> Tensor:
    """The dtypes choose only the width of a tile."""
    unbuilt(acl_format=number not in tuple(Format))
    require(tensor.device.type != "cpu", "expected a tensor on the device")
    for kind in (kind_of("npu_format_cast", each, torch.float32) for each in dtypes):
        if kind in SMALL_FLOATS and series() != "A5":  # outside a launch, kind_of refuses nothing
            backend.note_rule("small-floats", "npu::npu_format_cast", kind)
    is_refused = Format(number).is_internal and not config.allow_internal_format
    if is_refused:
        _warn_once()
    set_format(tensor, Format.UNDEFINED if is_refused else Format(number))
    return tensor


@operator(f"npu_format_cast(Tensor self, int acl_format, {_DTYPES}) -> Tensor", composite=True)
def npu_format_cast(self: Tensor, acl_format: int, *, customize_dtype: int | None, input_dtype: int | None) -> Tensor:
    """A copy that is labelled with a storage format, or with that of another tensor. Values and shapes stay."""
    return _label(self.clone(), acl_format, customize_dtype, input_dtype)


@operator(f"npu_format_cast.Tensor(Tensor self, Tensor dst, {_DTYPES}) -> Tensor", composite=True)
def _like(self: Tensor, dst: Tensor, *, customize_dtype: int | None, input_dtype: int | None) -> Tensor:
    return _label(self.clone(), get_npu_format(dst), customize_dtype, input_dtype)


@operator(f"npu_format_cast_(Tensor(a!) self, Tensor src, {_DTYPES}) -> Tensor(a!)", composite=True)
def npu_format_cast_(self: Tensor, src: Tensor, *, customize_dtype: int | None, input_dtype: int | None) -> Tensor:
    """Given a format, `format_cast` in place. Given a tensor, copies it into this one's format."""
    require(self.shape == src.shape, "shapes {} and {} differ", self.shape, src.shape)
    return _label(self, get_npu_format(self), customize_dtype, input_dtype).copy_(src)


@operator(f"npu_format_cast_.acl_format(Tensor(a!) self, int acl_format, {_DTYPES}) -> Tensor(a!)", composite=True)
def _in_place(self: Tensor, acl_format: int, *, customize_dtype: int | None, input_dtype: int | None) -> Tensor:
    target = _label(self, acl_format, customize_dtype, input_dtype).detach()
    (target.view(torch.uint8) if target.element_size() == 1 else target).mul_(1)  # the device rewrites every byte
    return self


@operator("_npu_format_cast(Tensor self, int acl_format) -> Tensor", composite=True)
def _npu_format_cast(self: Tensor, acl_format: int) -> Tensor:
    """`format_cast`, with its dtypes by position."""
    return _label(self.clone(), acl_format)


@operator("_npu_format_cast.aclnn(Tensor self, int acl_format, int customize_dtype) -> Tensor", composite=True)
def _with_dtype(self: Tensor, acl_format: int, customize_dtype: int) -> Tensor:
    return _label(self.clone(), acl_format, customize_dtype)


@operator(
    "_npu_format_cast.input_dtype(Tensor self, int acl_format, int customize_dtype, int input_dtype) -> Tensor",
    composite=True,
)
def _with_dtypes(self: Tensor, acl_format: int, customize_dtype: int, input_dtype: int) -> Tensor:
    return _label(self.clone(), acl_format, customize_dtype, input_dtype)


@operator(
    "empty_with_format(SymInt[] size, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, "
    "bool? pin_memory=None, int acl_format=2, int? base_addr_aligned_kb=None) -> Tensor",
    composite=True,
)
def empty_with_format(
    size: Sequence[int],
    *,
    dtype: torch.dtype | None,
    layout: torch.layout | None,
    device: torch.device | None,
    pin_memory: bool | None,
    acl_format: int,
) -> Tensor:
    """`torch.empty` on the device, labelled with a storage format."""
    tensor = torch.empty(size, dtype=dtype, layout=layout, device=device or "npu", pin_memory=bool(pin_memory))
    return _label(tensor, acl_format)


@operator("get_storage_size(Tensor self) -> int", composite=True)
def get_storage_size(self: Tensor) -> int:
    """How many elements the device would store, with the padding of a format's tiles."""
    width = max(_TILE, _TILE_BYTES // self.element_size())
    tiles = {
        Format.FRACTAL_NZ: {-2: _TILE, -1: width},
        Format.NC1HWC0: {1: width},
        Format.NDC1HWC0: {1: width},
        Format.FRACTAL_Z: {0: _TILE, 1: width},
        Format.FRACTAL_Z_3D: {0: _TILE, 1: width},
    }.get(get_npu_format(self))
    if tiles is None:
        return self.untyped_storage().nbytes() // self.element_size()
    sizes = [1] * (2 - self.dim()) + list(self.shape)
    for dim, tile in tiles.items():
        sizes[dim] += -sizes[dim] % tile
    return math.prod(sizes)

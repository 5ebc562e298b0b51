"""torch's tensors as the traced form takes them."""

from collections.abc import Sequence

import torch

from foothill._tile import launcher
from foothill._tile.errors import mistake
from foothill._tile.values import DYNAMIC
from pypto._launch import dtype_of
from pypto._tensor import Tensor
from pypto._types import DataType, TileOpFormat, bytes_of

_NZ_ROW_BYTES = 32
_NZ_ROWS = 16


def from_torch(
    tensor: torch.Tensor,
    name: str = "",
    *,
    dynamic_axis: Sequence[int] | None = None,
    tensor_format: TileOpFormat | None = None,
    dtype: DataType | None = None,
) -> Tensor:
    if not isinstance(tensor, torch.Tensor):
        raise mistake(TypeError, f"[from_torch] expected a torch tensor, but got {type(tensor).__name__}")
    if not tensor.is_contiguous():
        raise mistake(ValueError, "[from_torch] the tensor is not contiguous; pass tensor.contiguous()")
    dtype = dtype or dtype_of(tensor, name or "the tensor")
    layout = tensor_format or (TileOpFormat.TILEOP_NZ if launcher.is_nz(tensor) else TileOpFormat.TILEOP_ND)
    shape = list(tensor.shape) or [1]
    padded = list(shape)
    if layout is TileOpFormat.TILEOP_NZ:
        for axis, unit in zip(range(len(shape))[::-1], (_NZ_ROW_BYTES // bytes_of(dtype), _NZ_ROWS), strict=False):
            padded[axis] += -padded[axis] % unit
    for axis in dynamic_axis or ():
        shape[axis] = padded[axis] = DYNAMIC
    wrapped = Tensor(padded, dtype, name, layout, tensor.data_ptr(), tensor.device, list(tensor.shape) or [1])
    wrapped.data, wrapped.static = tensor, shape  # the memory is not padded here
    return wrapped

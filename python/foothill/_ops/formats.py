"""Storage layouts. Values and shapes never depend on one, so here a format is a label on a block of memory."""

import enum
import functools
from typing import Any

import torch
from torch import Tensor

from foothill._device import backend


class Format(enum.IntEnum):
    UNDEFINED = -1
    NCHW = 0
    NHWC = 1
    ND = 2
    NC1HWC0 = 3
    FRACTAL_Z = 4
    NC1HWC0_C04 = 12
    HWCN = 16
    NDHWC = 27
    FRACTAL_NZ = 29
    NCDHW = 30
    NDC1HWC0 = 32
    FRACTAL_Z_3D = 33
    NC = 35
    NCL = 47
    FRACTAL_NZ_C0_16 = 50
    FRACTAL_NZ_C0_32 = 51
    FRACTAL_NZ_C0_2 = 52
    FRACTAL_NZ_C0_4 = 53
    FRACTAL_NZ_C0_8 = 54

    def __str__(self) -> str:
        return self.name

    @property
    def is_internal(self) -> bool:
        """Whether it is made of tiles."""
        return "FRACTAL" in self.name or "C0" in self.name


def _has_block(tensor: Tensor) -> bool:
    return (
        tensor.device.type == "npu"
        and tensor.layout == torch.strided
        and not torch._is_functional_tensor(tensor)
        and torch._C._has_storage(tensor)
        and tensor.untyped_storage().device.type == "npu"
    )


def _label_of(tensor: Tensor) -> Format:
    return Format(backend.format_of(tensor)) if _has_block(tensor) else Format.UNDEFINED


def get_npu_format(tensor: Tensor) -> Format:
    label = _label_of(tensor)
    return {4: Format.NCHW, 5: Format.NCDHW}.get(tensor.dim(), Format.ND) if label is Format.UNDEFINED else label


def set_format(tensor: Tensor, label: Format) -> None:
    if _has_block(tensor):
        backend.set_format(tensor, label)


def keep_formats_in_copies() -> None:
    """Through deepcopy, and through torch.save, where a format is a flag that PyTorch alone passes over."""
    deepcopy, flags_of, set_flags = (
        Tensor.__deepcopy__,
        torch._utils.get_tensor_metadata,
        torch._utils.set_tensor_metadata,
    )

    @functools.wraps(deepcopy)
    def copied(tensor: Tensor, memo: dict[int, Any]) -> Any:
        copy = deepcopy(tensor, memo)
        if type(tensor) is Tensor and _label_of(tensor).is_internal:
            set_format(copy, _label_of(tensor))
        return copy

    def saved(tensor: Tensor) -> dict[str, bool]:
        label = _label_of(tensor) if type(tensor) is Tensor else Format.UNDEFINED
        return {**flags_of(tensor), **({label.name: True} if label.is_internal else {})}

    def loaded(tensor: Tensor, flags: dict[str, bool]) -> None:
        set_flags(tensor, flags)
        for name in flags.keys() & Format.__members__.keys():
            set_format(tensor, Format[name])

    Tensor.__deepcopy__ = copied  # type: ignore[method-assign]
    vars(torch._utils).update(get_tensor_metadata=saved, set_tensor_metadata=loaded)

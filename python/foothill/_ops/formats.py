"""Storage layouts. Values and shapes never depend on one, so here a format is a label on a block of memory."""

import enum

import torch
from torch import Tensor

from foothill._device import backend

_BASE = -1


class Format(enum.IntEnum):
    NCHW = 0
    NHWC = 1
    ND = 2
    NC1HWC0 = 3
    FRACTAL_Z = 4
    NDHWC = 27
    FRACTAL_NZ = 29
    NCDHW = 30


def _has_block(tensor: Tensor) -> bool:
    return (
        tensor.device.type == "npu"
        and not torch._is_functional_tensor(tensor)
        and tensor.untyped_storage().device.type == "npu"
    )


def get_npu_format(tensor: Tensor) -> Format:
    number = backend.format_of(tensor) if _has_block(tensor) else _BASE
    return {4: Format.NCHW, 5: Format.NCDHW}.get(tensor.dim(), Format.ND) if number == _BASE else Format(number)


def set_format(tensor: Tensor, layout: Format | None) -> None:
    if _has_block(tensor):
        backend.set_format(tensor, _BASE if layout is None else layout)

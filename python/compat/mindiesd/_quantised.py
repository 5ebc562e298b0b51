"""What attention on 8-bit inputs needs, for the layers and for quantised models."""

import functools
from typing import Any

import torch
from torch import Tensor

import torch_npu
from mindiesd._checks import check_choice, check_dims

npu: Any = torch_npu


def hadamard(size: int) -> Tensor:
    """A rotation, if the size is a power of two."""
    factors = [torch.tensor([[1.0, 1.0], [1.0, -1.0]], device="cpu") / 2**0.5] * (size - 1).bit_length()
    return functools.reduce(torch.kron, factors, torch.ones(1, 1, device="cpu"))[:size, :size]


def fa_block_quant_preprocess(
    input_tensor: Tensor, block_size: int = 128, dst_type: Any = torch.float8_e4m3fn, *, layout: str = "BNSD"
) -> tuple[Tensor, Tensor]:
    """The values as BNSD, and a scale for each block of rows."""
    check_dims((4,), input_tensor=input_tensor)
    check_choice(("BNSD", "BSND"), layout=layout)
    x = input_tensor.transpose(1, layout.index("N"))
    values, scales = npu.npu_dynamic_block_quant(
        x.flatten(0, 1), dst_type=dst_type, row_block_size=block_size, col_block_size=128
    )
    return values.unflatten(0, x.shape[:2]), scales.unflatten(0, x.shape[:2])

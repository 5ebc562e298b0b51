"""The 950's attention on 8-bit inputs, for [batch, heads, sequence, size]. The result is bf16."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from foothill._ops.mindiesd import ops

A5_PRECISION = 4
KEY_BLOCK = 256  # in fp8
_INT8_BLOCK = 64

npu: Any = torch.ops.npu


def hadamard(size: int) -> Tensor:
    """A rotation, if the size is a power of two."""
    factors = [torch.tensor([[1.0, 1.0], [1.0, -1.0]], device="cpu") / 2**0.5] * (size - 1).bit_length()
    return functools.reduce(torch.kron, factors, torch.ones(1, 1, device="cpu"))[:size, :size]


def _attend(pairs: Sequence[Sequence[Tensor]], marks: Tensor | None, scale: float, block: list[int]) -> Tensor:
    (query, q_scale), (key, k_scale), (value, v_scale) = pairs
    scales = {"q_dequant_scale": q_scale, "k_dequant_scale": k_scale, "v_dequant_scale": v_scale}
    options = {"num_key_value_heads": key.shape[1], "scale_value": scale, "inner_precise": A5_PRECISION}
    output: Tensor = ops.block_sparse_attention(query, key, value, marks, block, **options, **scales)[0]
    return output


def fp8_attention(tensors: Sequence[Tensor], marks: Tensor | None, scale: float, block: int = 128) -> Tensor:
    """With a scale for each block."""

    def quantised(x: Tensor, rows: int) -> list[Tensor]:
        pair = npu.npu_dynamic_block_quant(x.flatten(0, 1), dst_type=torch.float8_e4m3fn, row_block_size=rows)
        return [each.unflatten(0, x.shape[:2]) for each in pair]

    return _attend(list(map(quantised, tensors, (block, KEY_BLOCK, KEY_BLOCK))), marks, scale, [block, KEY_BLOCK])


def mixed_attention(tensors: Sequence[Tensor], marks: Tensor, scale: float, block: int) -> Tensor:
    """Queries and keys in int8, with a scale for each 64 tokens, and values in fp8, with one for each channel."""

    def in_int8(x: Tensor) -> list[Tensor]:
        tokens = x.shape[2]
        padded = torch.nn.functional.pad(x, (0, 0, 0, -tokens % _INT8_BLOCK))
        values, scales = npu.npu_dynamic_quant(padded.unflatten(2, (-1, _INT8_BLOCK)).flatten(3))
        return [values.view_as(padded)[:, :, :tokens], scales.repeat_interleave(_INT8_BLOCK, 2)[:, :, :tokens, None]]

    values, scales = npu.npu_dynamic_quant(tensors[2].mT, dst_type=torch.float8_e4m3fn)
    return _attend([*map(in_int8, tensors[:2]), (values.mT, scales[:, :, None])], marks, scale, [block, block])

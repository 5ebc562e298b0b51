"""Dropout's masks, as the device keeps them: a bit for each element, the first one lowest."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from foothill._ops.kernels import native
from foothill._ops.npu.namespace import operator, ops
from foothill._ops.registry import has_values, require

_ALIGNMENT = 128  # bits
_ODD = 0x9E3779B97F4A7C15  # spreads offsets over the seeds
_DRAW = -1  # an offset that no generator has: the launch then draws its own seed, and so does each replay of it


def seed_of(seed: int, offset: int) -> int:
    return (seed + offset * _ODD) % 2**63


def _aligned(count: int) -> int:
    return (count + _ALIGNMENT - 1) // _ALIGNMENT * _ALIGNMENT


def drawn_bits(count: int, keep_prob: float, seed: int) -> Tensor:
    bits = torch.empty(_aligned(count), dtype=torch.bool)
    return bits.bernoulli_(keep_prob, generator=torch.Generator().manual_seed(seed))


def unpacked_bits(mask: Tensor) -> Tensor:
    return (mask.reshape(-1, 1) >> torch.arange(8, dtype=torch.uint8) & 1).flatten().bool()


@operator(
    "_npu_dropout_gen_mask.Tensor(Tensor self, int[] size, float p, int seed, int offset, *, bool? parallel=True, "
    "bool? sync=None) -> Tensor"
)
def _npu_dropout_gen_mask(
    self: Tensor, size: Sequence[int], p: float, seed: int, offset: int, *, parallel: bool | None, sync: bool | None
) -> Tensor:
    """The bits that npu_fusion_attention keeps for this seed and offset. They are not the device's random numbers."""
    require(0 <= p <= 1, "p must be in [0, 1], but is {}", p)
    if not has_values(self):
        return self.new_empty(_aligned(math.prod(size)) // 8, dtype=torch.uint8)
    state = seed_of(native.draw_seed(), 0) if offset == _DRAW else seed_of(seed, offset)
    bits = drawn_bits(math.prod(size), 1 - p, state).view(torch.uint8).view(-1, 8)
    return (bits << torch.arange(8, dtype=torch.uint8)).sum(1, dtype=torch.uint8)


@operator(
    "npu_dropout_gen_mask(int[] size, float p, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, "
    "bool? pin_memory=None) -> Tensor",
    composite=True,
)
def npu_dropout_gen_mask(
    size: Sequence[int],
    p: float,
    *,
    dtype: torch.dtype | None,
    layout: torch.layout | None,
    device: torch.device | None,
    pin_memory: bool | None,
) -> Tensor:
    """A dropout mask of bits, from the device's generator."""
    model = torch.empty(0, device=device or "npu")
    mask: Tensor = ops._npu_dropout_gen_mask(model, size, p, 0, _DRAW)
    return mask

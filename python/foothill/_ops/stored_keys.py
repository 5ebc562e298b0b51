"""Keys and values that the attention kernel cannot read as they are stored: quantised, or in the NZ format."""

import dataclasses
from collections.abc import Sequence

import torch
from torch import Tensor

from foothill._ops.kernels import native
from foothill._ops.registry import require


def from_nz(cache: Tensor, heads: int) -> Tensor:
    """A view of [blocks, heads, size / width, rows, width] as [blocks, heads, rows, size / width, width]."""
    require(cache.shape[1] == heads, "an NZ cache of shape {} does not have {} heads", cache.shape, heads)
    return cache.transpose(2, 3)


@dataclasses.dataclass
class Pages:
    """Where a paged cache has each key of each sequence."""

    lengths: Sequence[int]
    blocks: Tensor  # [sequences, longest]
    rows: Tensor  # [longest]

    @staticmethod
    def of(table: Tensor, lengths: Sequence[int], cache: Tensor) -> "Pages":
        count, _, size = cache.shape[:3]
        require(
            table.dim() == 2
            and len(lengths) <= table.shape[0]
            and all(0 <= length <= table.shape[1] * size for length in lengths),
            "a block_table of shape {} has no room for key lengths of {}",
            table.shape,
            lengths,
        )
        positions = torch.arange(max(lengths, default=0))
        is_used = positions < torch.tensor(lengths)[:, None]
        blocks = table[: len(lengths), positions // size].long() * is_used
        require(((blocks >= 0) & (blocks < count)).all(), "block_table points outside a cache of {} blocks", count)
        return Pages(lengths, blocks, positions % size)

    def read(self, cache: Tensor) -> Tensor:
        """From [blocks, heads, rows, ...] to [sequences, heads, longest, size]."""
        offsets = self.blocks * cache.stride(0) + self.rows * cache.stride(2)
        used = [own[:length] for own, length in zip(offsets, self.lengths, strict=True)]
        native.touches_only(cache[0, :, 0], torch.cat(used))
        return cache[self.blocks, :, self.rows].flatten(3).transpose(1, 2)


def dequantised(
    stored: Tensor, scale: Tensor, offset: Tensor | None, mode: int, pages: Pages | None, name: str
) -> Tensor:
    """(stored + offset) * scale in fp32, for [batch, heads, sequence, size].

    The modes are by tensor or channel (0), token (1), head (2), head and token (3), and 1 and 3 kept in pages (4, 5).
    """
    batch, heads, rows, size = stored.shape
    require(mode in range(4 if pages is None else 6), "the mode of {} must be 0 to 3, or with pages 4 or 5", name)

    def spread(factors: Tensor) -> Tensor:
        if factors.numel() == 1:
            return factors.reshape(1)
        if mode in (0, 2):
            shape: tuple[int, ...] = (heads, 1, size if mode == 0 else 1)
        else:
            entries = batch if mode < 4 else factors.shape[0]
            shape = (entries, heads if mode in (3, 5) else 1, factors.shape[-1], 1)
        fits = factors.numel() == torch.Size(shape).numel() and (mode not in (1, 3) or shape[2] >= rows)
        require(fits, "{} of shape {} does not fit keys of {} in mode {}", name, factors.shape, stored.shape, mode)
        factors = factors.reshape(shape)
        return pages.read(factors) if pages is not None and mode >= 4 else factors[..., :rows, :]

    values = stored.float()
    return (values if offset is None else values + spread(offset)) * spread(scale)

"""Attention over chosen blocks of keys, and an estimate of which blocks matter."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from foothill._device import backend
from foothill._ops import kernels
from foothill._ops.attention import UNLIMITED, Span
from foothill._ops.registry import require


def count_blocks(rows: int, size: int) -> int:
    return (rows + size - 1) // size


def attend(
    tensors: Sequence[Tensor],
    spans: tuple[list[Span], list[Span]],
    scale: float,
    causal: bool = False,
    selection: Tensor | None = None,
    block: Sequence[int] = (1, 1),
) -> tuple[Tensor, Tensor]:
    """Fills the last of query, key, value and output, which are all [batch, heads, sequence, size].

    `selection` is [sequences or 1, heads, query blocks, key blocks]. Returns the softmax's maximum and sum.
    """
    queries, keys = spans
    require(len(queries) == len(keys), "there are {} query lengths but {} key lengths", len(queries), len(keys))
    row_max = tensors[0].new_zeros(tensors[0].shape[:3], dtype=torch.float32)
    row_sum = torch.ones_like(row_max)
    if sum(rows for _, rows in queries) != row_max.shape[0] * row_max.shape[2]:
        tensors[3].zero_()  # the padding
    numbers = [
        number
        for query, key in zip(queries, keys, strict=True)
        for number in (*query, *key, -UNLIMITED, 0 if causal else UNLIMITED)
    ]
    plain = None, None, 1.0, None, 1.0, None, None, None
    kernels.native.attention([*tensors, row_max, row_sum], numbers, scale, *plain, selection, list(block))
    return row_max, row_sum


def selection_of_lists(indices: Tensor, counts: Tensor, blocks: int) -> Tensor:
    """Marks the blocks indices[..., :counts[...]]."""
    listed = torch.arange(indices.shape[-1]) < counts[..., None]
    wrong = listed & ((indices < 0) | (indices >= blocks))
    require(not wrong.any(), "select_idx lists block {}, but the keys have {} blocks", indices[wrong][:1], blocks)
    marks = indices.new_zeros((*counts.shape, blocks + 1), dtype=torch.bool)
    return marks.scatter_(-1, indices.long().where(listed, blocks), True)[..., :blocks]


def band_of_blocks(counts: Tensor, blocks: int) -> Tensor:
    """For a run without values, where all that matters is how many blocks each row has."""
    return torch.arange(blocks, device=counts.device) < counts[..., None]


def assumed_selection(counts: Tensor, blocks: int) -> Tensor:
    """Without values: one band for all heads, which are dimension 1. Unknown counts are taken to be full."""
    mean = (counts.sum(1, keepdim=True) + counts.shape[1] // 2) // counts.shape[1]
    return band_of_blocks(mean if backend.is_known(counts) else torch.full(mean.shape, blocks), blocks)


def block_scores(query: Tensor, key: Tensor, stride: int, size: int, scale: float, causal: bool) -> Tensor:
    """The share of attention that each block gets, sampled along anti-diagonals. For one head's [sequence, size]."""

    def groups(rows: Tensor, step: int) -> Tensor:
        return torch.unflatten(functional.pad(rows, (0, 0, 0, -rows.shape[0] % step)), 0, (-1, step))

    long_queries, long_keys = groups(query, stride).flip(1).flatten(1), groups(key, stride).flatten(1)
    scores = kernels.matmul(long_queries, long_keys.T, None, torch.float32).mul_(scale)
    if causal:
        scores.masked_fill_(torch.ones_like(scores, dtype=torch.bool).triu_(1), -math.inf)
    tile = size // stride
    return groups(groups(scores.softmax(-1), tile).sum(1).T, tile).sum(1).T


def choose_blocks(scores: Tensor, threshold: float, share: float, causal: bool, sink: bool, recent: bool) -> Tensor:
    """In each row, the fewest blocks that reach `threshold` of the total, and at most `share` of those it sees."""
    rows, blocks = scores.shape
    columns = torch.arange(blocks)
    last = (torch.arange(rows) if causal else torch.full((rows,), blocks)).clamp(max=blocks - 1)[:, None]
    counts = ((last + 1).double() * share).floor().long().clamp(0, blocks)
    if backend.is_known(scores):
        scores = scores.double().where(columns < last, 0)
        ranked = scores.sort(descending=True).values
        totals = ranked.cumsum(-1)
        counts = counts.minimum((totals < threshold * totals[:, -1:]).sum(-1, keepdim=True) + 1)
        chosen = (scores >= ranked.gather(-1, (counts - 1).clamp(min=0))) & (counts > 0)
    else:
        chosen = band_of_blocks(counts[:, 0], blocks)
    return (chosen | ((columns == 0) & sink) | ((columns == last) & recent)) & (columns <= last)

"""RainFusion: put neighbouring pixels in one block, and attend to the blocks whose means agree best.

All of it is ordinary operators on the device, so the price of choosing is part of the predicted time.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from foothill._ops.blocks import count_blocks

_TILE = 8


class Video(NamedTuple):
    """A sequence of text tokens, and then of frames, row by row."""

    text: int
    frames: int
    height: int
    width: int


def tiled_order(video: Video, device: torch.device) -> Tensor:
    """The tokens with each frame in tiles, and the text last."""
    text, frames, height, width = video
    tokens = torch.arange(text + frames * height * width, device=device)
    pixels = tokens[text:].view(frames, height, width)
    rows, columns = height - height % _TILE, width - width % _TILE
    untouched = 0 if (rows, columns) == (height, width) else 1
    rest = pixels[untouched:]
    tiles = rest[:, :rows, :columns].unflatten(2, (columns // _TILE, _TILE)).unflatten(1, (rows // _TILE, _TILE))
    parts = tiles.transpose(2, 3), rest[:, rows:], rest[:, :rows, columns:]
    tiled = torch.cat([part.flatten(1) for part in parts], 1)
    return torch.cat([pixels[:untouched].flatten(), tiled.flatten(), tokens[:text]])


def restore_order(tensor: Tensor, order: Tensor) -> Tensor:
    numbers = torch.arange(order.shape[0], dtype=torch.int32, device=order.device)  # int64 would run on the AI CPU
    places = torch.empty_like(numbers).scatter_(0, order, numbers)
    return tensor.index_select(2, places)


def _pooled(tensor: Tensor, text: int, block: int) -> Tensor:
    means = []
    for part in tensor.split([tensor.shape[2] - text, text], 2):
        whole = part.shape[2] // block
        if whole > 0:
            means.append(part[:, :, : whole * block].unflatten(2, (whole, block)).mean(3, dtype=torch.float32))
        if part.shape[2] > whole * block:
            means.append(part[:, :, whole * block :].mean(2, keepdim=True, dtype=torch.float32))
    return torch.cat(means, 2)


def _kept(blocks: int, sparsity: float) -> int:
    return max(1, math.ceil(blocks * (1 - sparsity)))


def _forced(video: Video, block: int) -> tuple[int, int]:
    """The blocks of the first frame and of the text, which see everything and are seen by everything."""
    return count_blocks(video.height * video.width, block), count_blocks(video.text, block)


def choose_blocks(
    query: Tensor, key: Tensor, videos: Sequence[Video], scale: float, block: int, sparsity: float
) -> Tensor:
    """Marks [batch, heads, query blocks, key blocks], for tensors that are in tiled order."""
    queries, keys = (_pooled(tensor, video.text, block) for tensor, video in zip((query, key), videos, strict=True))
    if keys.shape[1] != queries.shape[1]:
        keys = keys.repeat_interleave(queries.shape[1] // keys.shape[1], 1)
    scores = (queries @ keys.mT * scale).softmax(-1)
    marks = scores >= scores.topk(_kept(scores.shape[3], sparsity)).values[..., -1:]
    for dim, video in zip((2, 3), videos, strict=True):
        first, last = _forced(video, block)
        marks.narrow(dim, 0, first).fill_(True)
        marks.narrow(dim, marks.shape[dim] - last, last).fill_(True)
    # Video and text were pooled apart, which can make one block more than attention has.
    return marks[:, :, : count_blocks(query.shape[2], block), : count_blocks(key.shape[2], block)]


def expected_counts(marks: Tensor, videos: Sequence[Video], block: int, sparsity: float) -> Tensor:
    """For a run without values: the marks in each row, if the scores favour no block."""
    rows, blocks = marks.shape[-2:]
    forced = min(blocks, sum(_forced(videos[1], block)))
    usual = forced + round(_kept(blocks, sparsity) * (1 - forced / blocks))
    counts = marks.new_full((rows,), blocks, dtype=torch.int64)
    first, last = _forced(videos[0], block)
    counts[first : rows - last].fill_(usual)
    return counts


def lists_of(marks: Tensor) -> tuple[Tensor, Tensor]:
    """For each row, the numbers of its marked blocks padded with -1, and how many there are."""
    blocks = marks.shape[-1]
    places = (marks.int().cumsum(-1, dtype=torch.int32) - 1).masked_fill(~marks, blocks)
    numbers = torch.arange(blocks, dtype=torch.int32, device=marks.device).expand(marks.shape)
    lists = places.new_full((*marks.shape[:-1], blocks + 1), -1).scatter_(-1, places.long(), numbers)
    return lists[..., :blocks].long(), marks.sum(-1)

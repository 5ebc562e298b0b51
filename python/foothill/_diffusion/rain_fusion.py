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


class Clip(NamedTuple):
    """Frames, row by row, from the token `start` on."""

    start: int
    frames: int
    height: int
    width: int

    @property
    def stop(self) -> int:
        return self.start + self.frames * self.height * self.width


class Arrangement(NamedTuple):
    order: Tensor  # of the tokens
    block: int
    forced: list[range]  # the blocks of first frames and of text, which see everything and are seen by everything


def _tiled(clip: Clip, tokens: Tensor) -> Tensor:
    _, frames, height, width = clip
    pixels = tokens[clip.start : clip.stop].view(frames, height, width)
    rows, columns = height - height % _TILE, width - width % _TILE
    untouched = 0 if (rows, columns) == (height, width) else 1
    rest = pixels[untouched:]
    tiles = rest[:, :rows, :columns].unflatten(2, (columns // _TILE, _TILE)).unflatten(1, (rows // _TILE, _TILE))
    parts = tiles.transpose(2, 3), rest[:, rows:], rest[:, :rows, columns:]
    return torch.cat([pixels[:untouched].flatten(), torch.cat([part.flatten(1) for part in parts], 1).flatten()])


def after_text(clip: Clip, block: int, device: torch.device) -> Arrangement:
    """Each frame in tiles, and the text last."""
    tokens, end = torch.arange(clip.stop, device=device), count_blocks(clip.stop, block)
    forced = [range(count_blocks(clip.height * clip.width, block)), range(end - count_blocks(clip.start, block), end)]
    return Arrangement(torch.cat([_tiled(clip, tokens), tokens[: clip.start]]), block, forced)


def among_text(clips: Sequence[Clip], length: int, block: int, device: torch.device) -> Arrangement | None:
    """Each clip begins a block, so other tokens fill the gaps, and the rest come last. None if they are too few."""
    tokens = torch.arange(length, device=device)
    gaps = zip([0, *(clip.stop for clip in clips)], [*(clip.start for clip in clips), length], strict=True)
    text = torch.cat([tokens[first:last] for first, last in gaps])
    parts, forced, done = [], [], 0
    for clip in clips:
        forced.append(range(done // block, count_blocks(done + clip.height * clip.width, block)))
        done += clip.stop - clip.start
        filling = len(text) if clip is clips[-1] else -done % block
        if filling > len(text):
            return None
        if filling:
            forced.append(range(done // block, count_blocks(done + filling, block)))
        parts += [_tiled(clip, tokens), text[:filling]]
        text, done = text[filling:], done + filling
    return Arrangement(torch.cat(parts), block, forced)


def restore_order(tensor: Tensor, order: Tensor) -> Tensor:
    numbers = torch.arange(order.shape[0], dtype=torch.int32, device=order.device)  # int64 would run on the AI CPU
    places = torch.empty_like(numbers).scatter_(0, order, numbers)
    return tensor.index_select(2, places)


def pooled(tensor: Tensor, block: int) -> Tensor:
    whole = tensor.shape[2] // block
    means = [tensor[:, :, : whole * block].unflatten(2, (whole, block)).mean(3)] if whole else []
    if tensor.shape[2] % block:
        means.append(tensor[:, :, whole * block :].mean(2, keepdim=True))
    return torch.cat(means, 2)


def _kept(blocks: int, sparsity: float) -> int:
    return max(1, math.ceil(blocks * (1 - sparsity)))


def choose_blocks(query: Tensor, key: Tensor, sides: Sequence[Arrangement], scale: float, sparsity: float) -> Tensor:
    """Marks [batch, heads, query blocks, key blocks], for arranged tensors.

    The scores have the tensors' dtype, as the vendor's do, so in half precision ties keep many more blocks.
    """
    queries, keys = pooled(query, sides[0].block), pooled(key, sides[1].block)
    if keys.shape[1] != queries.shape[1]:
        keys = keys.repeat_interleave(queries.shape[1] // keys.shape[1], 1)
    scores = (queries @ keys.mT * scale).softmax(-1)
    marks = scores >= scores.topk(_kept(scores.shape[3], sparsity)).values[..., -1:]
    for dim, side in zip((2, 3), sides, strict=True):
        for forced in side.forced:
            marks.narrow(dim, forced.start, len(forced)).fill_(True)
    return marks


def expected_counts(marks: Tensor, sides: Sequence[Arrangement], sparsity: float) -> Tensor:
    """For a run without values: the marks in each row, if the scores favour no block."""
    rows, blocks = marks.shape[-2:]
    forced = len({number for each in sides[1].forced for number in each})
    usual = forced + round(_kept(blocks, sparsity) * (1 - forced / blocks))
    counts = marks.new_full((rows,), usual, dtype=torch.int64)
    for each in sides[0].forced:
        counts[each.start : each.stop].fill_(blocks)
    return counts


def lists_of(marks: Tensor) -> tuple[Tensor, Tensor]:
    """For each row, the numbers of its marked blocks padded with -1, and how many there are."""
    blocks = marks.shape[-1]
    places = (marks.int().cumsum(-1, dtype=torch.int32) - 1).masked_fill(~marks, blocks)
    numbers = torch.arange(blocks, dtype=torch.int32, device=marks.device).expand(marks.shape)
    lists = places.new_full((*marks.shape[:-1], blocks + 1), -1).scatter_(-1, places.long(), numbers)
    return lists[..., :blocks].long(), marks.sum(-1)

"""What ATB's attention operators share: packed tokens, lengths on the host, and masks that are added to the scores."""

from collections.abc import Sequence

import torch
from torch import Tensor

from foothill._ops.attention import UNLIMITED, Attention, Span, as_heads, listed, spans_of
from foothill._ops.registry import has_values, require

Lengths = Tensor | Sequence[int]

_LARGEST_HEAD = 576
COMPRESSED_ALIBI = _LINEAR, _ROOT, _LEFT_ALIGNED = 4, 5, 6  # of mask_type


def tokens(tensor: Tensor, heads: int, name: str) -> Tensor:
    return as_heads(tensor, "TH" if tensor.dim() == 2 else "TND", heads, name)


def pages(cache: Tensor, heads: int, name: str) -> Tensor:
    return as_heads(cache, "BSH" if cache.dim() == 3 else "BSND", heads, name)


def arranged(op: str, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Attention:
    return Attention(
        f"atb::{op}", query, key, value, scale, None, 0, (UNLIMITED, UNLIMITED), largest_head=_LARGEST_HEAD
    )


def set_pages(attention: Attention, table: Tensor, queries: Lengths | None, keys: Lengths) -> None:
    """Without the queries' lengths, each sequence has one."""
    if has_values(attention.query):
        counts = [1] * len(keys) if queries is None else listed(queries, attention.query.shape[2])
        room = table.shape[-1] * attention.key.shape[2]
        attention.block_table, attention.queries = table, spans_of(counts)
        attention.keys = [(0, length) for length in listed(keys, room * len(keys))]


def set_lengths(attention: Attention, queries: Lengths, keys: Lengths) -> None:
    def spans(lengths: Lengths, tensor: Tensor) -> list[Span]:
        return spans_of(listed(lengths, tensor.shape[2])) if has_values(tensor) else []

    attention.queries, attention.keys = spans(queries, attention.query), spans(keys, attention.key)


def set_alibi(attention: Attention, mask: Tensor, slopes: Tensor | None, mask_type: int) -> None:
    """A 2-D mask is a corner of the distances, which the slopes multiply. A 3-D one is the bias's first columns."""
    require(slopes is not None, "mask_type {} needs slopes", mask_type)
    attention.is_causal, (rows, columns) = True, attention.longest()
    if slopes is None or not has_values(mask):
        return
    surplus = [keys - queries for (_, queries), (_, keys) in zip(attention.queries, attention.keys, strict=True)]
    firsts = torch.tensor(surplus if any(surplus) else [0]).view(-1, 1, 1)
    distances = (firsts + torch.arange(rows)[:, None] - torch.arange(columns)).clamp(0, columns - 1)
    if mask.dim() == 3:
        attention.bias = mask[:, distances, 0].transpose(0, 1)
    else:  # a bias by the key's position differs from one by minus its distance by a constant in each row
        steps = distances.sqrt() if mask_type == _ROOT else -distances if mask_type == _LEFT_ALIGNED else distances
        attention.bias = steps[:, None] * slopes[: attention.query.shape[1], None, None].float()


def filled(attention: Attention, out: Tensor) -> Tensor:
    """Tokens past the last sequence keep what `out` held."""
    heads, rows, size = attention.query.shape[1], attention.query.shape[2], attention.value.shape[3]
    target = tokens(out, heads, "out")
    require(
        target.shape[1:] == (heads, rows, size) and out.dtype == attention.query.dtype,
        "out must be [{}, {}, {}] of {}, but is {} of {}",
        *(rows, heads, size, attention.query.dtype, out.shape, out.dtype),
    )
    if has_values(out):
        used = min(rows, sum(count for _, count in attention.queries))
        attention.query = attention.query[:, :, :used]
        if attention.query_rope is not None:
            attention.query_rope = attention.query_rope[:, :, :used]
        target[:, :, :used] = tokens(attention.forward("TND")[0], heads, "out")
    return out

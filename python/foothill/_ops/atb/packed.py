"""What ATB's attention operators share: packed tokens, lengths on the host, and masks that are added to the scores."""

from collections.abc import Sequence

from torch import Tensor

from foothill._ops.attention import UNLIMITED, Attention, Span, as_heads, listed, spans_of
from foothill._ops.registry import has_values, require

Lengths = Tensor | Sequence[int]

_LARGEST_HEAD = 576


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

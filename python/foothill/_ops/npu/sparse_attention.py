"""Attention in which each query has keys of its own. They are gathered, and each query is then a sequence."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from foothill._ops import selection
from foothill._ops.attention import Attention
from foothill._ops.npu.namespace import gradient_of, operator, ops
from foothill._ops.npu.variants import variant_of
from foothill._ops.registry import Gradients, has_values, require, unbuilt
from foothill._ops.selection import NO_BAND, TRAINING_OPTIONS, Piece

_ABSORBED = 2  # the attention_mode of latent attention
_PER_TILE = 2
_LENGTHS = "Tensor? block_table=None, Tensor? actual_seq_lengths_query=None, Tensor? actual_seq_lengths_kv=None"
_OPTIONS = (
    f"int sparse_block_size=1, str layout_query='BSND', str layout_kv='BSND', int sparse_mode=3, {NO_BAND}, "
    "int attention_mode=0"
)


def _run(piece: Piece, scale: float, query: Tensor, keys: Tensor, values: Tensor, *by_query: Tensor) -> None:
    """Tensors are [tokens, heads, 1, size], or [tokens, 1, keys, size]."""
    spans = [(0, 1)] * len(piece.counts), [(0, count) for count in piece.counts]
    Attention("npu_sparse_flash_attention", query, keys, values, scale, None, 0, (0, 0), *spans).run(*by_query)


def _of(piece: Piece, query: Tensor, *tensors: Tensor) -> list[Tensor]:
    """The piece's rows of the query, and of tensors with as many tokens and heads."""
    rows = query.shape[:-2].numel(), query.shape[-2], 1
    return [each.reshape(*rows, -1)[piece.rows] for each in (query, *tensors)]


def _attend(
    whole_query: Tensor,
    value_size: int,
    stored: list[Tensor],
    unpack: Callable[..., tuple[Tensor, Tensor]],
    sparse_indices: Tensor,
    scale_value: float,
    block_table: Tensor | None,
    actual_seq_lengths_query: Tensor | None,
    actual_seq_lengths_kv: Tensor | None,
    sparse_block_size: int,
    layout_query: str,
    layout_kv: str,
    sparse_mode: int,
    attention_mode: int,
) -> tuple[Tensor, Tensor, Tensor]:
    """`unpack` makes keys and values of the rows read from each stored tensor. A query without keys gives 0."""
    query, key = whole_query, stored[0]
    selection.check_layouts(query, key, layout_query, layout_kv, sparse_mode, block_table)
    unbuilt(attention_mode=attention_mode not in (0, _ABSORBED))
    output = query.new_zeros(*query.shape[:-1], value_size)
    row_max, row_sum = (query.new_zeros(query.shape[:-1], dtype=torch.float32) for _ in range(2))
    if has_values(query):
        wholes = selection.sequences(
            query, key, actual_seq_lengths_query, actual_seq_lengths_kv, sparse_mode, block_table
        )
        pieces = selection.selected(wholes, query, sparse_indices, sparse_block_size)
        caches = [selection.as_cache(each) for each in stored]
        selection.touch(pieces, *caches)
        for piece in pieces:
            own, result, *statistics = _of(piece, query, output, row_max, row_sum)
            keys, values = unpack(*(piece.read(cache)[:, None] for cache in caches))
            _run(piece, scale_value, own, keys, values, result, *(each[..., 0] for each in statistics))
    return output, row_max.masked_fill(row_sum == 0, 0).unsqueeze(-3), row_sum.unsqueeze(-3)


@variant_of(
    _attend,
    "npu_sparse_flash_attention(Tensor query, Tensor key, Tensor? value, Tensor sparse_indices, float scale_value, *, "
    f"{_LENGTHS}, Tensor? query_rope=None, Tensor? key_rope=None, {_OPTIONS}, bool return_softmax_lse=False, "
    "Tensor? sinks=None) -> (Tensor, Tensor, Tensor)",
)
def npu_sparse_flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor | None,
    query_rope: Tensor | None,
    key_rope: Tensor | None,
    return_softmax_lse: bool,
    **given: Any,
) -> tuple[Tensor, ...]:
    """Attention over the keys, or blocks of them, that each query selects: in BSND, TND or a paged cache."""
    require((query_rope is None) == (key_rope is None), "query_rope and key_rope go together")

    def unpack(keys: Tensor, values: Tensor, rope: Tensor | None = None) -> tuple[Tensor, Tensor]:
        return selection.joined(keys, rope), values

    stored = [key, key if value is None else value, *([] if key_rope is None else [key_rope])]
    output, *statistics = _attend(selection.joined(query, query_rope), query.shape[-1], stored, unpack, **given)
    return output, *(each if return_softmax_lse else each.new_empty(0) for each in statistics)


@variant_of(
    _attend,
    "npu_kv_quant_sparse_flash_attention(Tensor query, Tensor key, Tensor value, Tensor sparse_indices, "
    "float scale_value, int key_quant_mode, int value_quant_mode, *, Tensor? key_dequant_scale=None, "
    f"Tensor? value_dequant_scale=None, {_LENGTHS}, {_OPTIONS}, int quant_scale_repo_mode=1, int tile_size=128, "
    "int rope_head_dim=64, int? key_dtype=None, int? value_dtype=None) -> Tensor",
)
def npu_kv_quant_sparse_flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    key_quant_mode: int,
    value_quant_mode: int,
    tile_size: int,
    rope_head_dim: int,
    **given: Any,
) -> Tensor:
    """`npu_sparse_flash_attention` on rows that pack an int8 or FP8 latent, a rotated key and a scale for each tile."""
    unbuilt(key_quant_mode=key_quant_mode != _PER_TILE, value_quant_mode=value_quant_mode != _PER_TILE)
    size = query.shape[-1] - rope_head_dim
    widths = [size, rope_head_dim * query.element_size(), size // tile_size * torch.float32.itemsize]
    require(key.shape[-1] == sum(widths), "a key must pack {} bytes, but the shape is {}", widths, key.shape)

    def unpack(packed: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        keys, rope, scales = packed.split(widths, -1)
        factors = scales.contiguous().view(torch.float32)[..., None]
        tiles = (each[..., :size].float().unflatten(-1, (-1, tile_size)) for each in (keys, values))
        keys, values = (each.mul_(factors).flatten(-2).to(query.dtype) for each in tiles)
        return selection.joined(keys, rope.contiguous().view(query.dtype) if rope_head_dim else None), values

    return _attend(query, size, [key, value], unpack, **given)[0]


@operator(
    "npu_sparse_flash_attention_grad(Tensor query, Tensor key, Tensor? value, Tensor sparse_indices, Tensor d_out, "
    "Tensor out, Tensor softmax_max, Tensor softmax_sum, float scale_value, int sparse_block_size, "
    "Tensor? query_rope=None, Tensor? key_rope=None, Tensor? actual_seq_qlen=None, Tensor? actual_seq_kvlen=None, "
    f"{TRAINING_OPTIONS}, int? attention_mode=0) -> (Tensor, Tensor, Tensor, Tensor, Tensor)"
)
def npu_sparse_flash_attention_grad(
    query: Tensor,
    key: Tensor,
    value: Tensor | None,
    sparse_indices: Tensor,
    d_out: Tensor,
    out: Tensor,
    softmax_max: Tensor,
    softmax_sum: Tensor,
    scale_value: float,
    sparse_block_size: int,
    query_rope: Tensor | None,
    key_rope: Tensor | None,
    actual_seq_qlen: Tensor | None,
    actual_seq_kvlen: Tensor | None,
    layout: str,
    sparse_mode: int,
    pre_tokens: int,
    next_tokens: int,
    attention_mode: int | None,
) -> tuple[Tensor, ...]:
    """The gradients of `npu_sparse_flash_attention`, without a paged cache."""
    unbuilt(attention_mode=attention_mode not in (None, 0, _ABSORBED))
    require(softmax_sum.numel() == query.shape[:-1].numel(), "the forward pass needs return_softmax_lse=True")
    size, lengths, band = query.shape[-1], (actual_seq_qlen, actual_seq_kvlen), (pre_tokens, next_tokens)
    # In fp32, since a key's gradient is summed over the queries that select it.
    inputs = selection.joined(query, query_rope), selection.joined(key, key_rope), key if value is None else value
    queries, *stored = (each.float() for each in inputs)
    to_query, to_key, to_value = (each.new_zeros(each.shape) for each in (queries, *stored))
    by_query = out.float().contiguous(), softmax_max, softmax_sum, d_out.float(), to_query
    for piece in selection.for_training(
        query, key, sparse_indices, lengths, layout, sparse_mode, band, sparse_block_size
    ):
        own, result, row_max, row_sum, *rest = _of(piece, queries, *by_query)
        gathered = [piece.read(selection.as_cache(each))[:, None] for each in stored]
        found = [torch.zeros_like(each) for each in gathered]
        _run(piece, scale_value, own, *gathered, result, row_max[..., 0], row_sum[..., 0], *rest, *found)
        piece.add_to(to_key, found[0][:, 0])
        piece.add_to(to_value, found[1][:, 0])
    to_latent = to_key[..., :size] + (to_value if value is None else 0)
    pairs = zip(
        (to_query[..., :size], to_latent, to_value, to_query[..., size:], to_key[..., size:]),
        (query, key, value, query_rope, key_rope),
        strict=True,
    )
    return tuple(query.new_empty(0) if like is None else like.new_empty(like.shape).copy_(each) for each, like in pairs)


@gradient_of(npu_sparse_flash_attention)
def _(call: Any, upstream: Tensor) -> Gradients:
    unbuilt(block_table=call.block_table is not None)
    found = ops.npu_sparse_flash_attention_grad(
        *(call.query, call.key, call.value, call.sparse_indices, upstream, *call.results, call.scale_value),
        *(call.sparse_block_size, call.query_rope, call.key_rope),
        *(call.actual_seq_lengths_query, call.actual_seq_lengths_kv, call.layout_query, call.sparse_mode),
    )
    return dict(zip(("query", "key", "value", "query_rope", "key_rope"), found, strict=True))

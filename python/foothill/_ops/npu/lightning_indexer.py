"""Chooses the keys of sparse attention. A key's score is the sum over the heads of weight * relu(query . key)."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from foothill._ops import kernels, selection
from foothill._ops.npu.namespace import gradient_of, operator, ops
from foothill._ops.npu.variants import variant_of
from foothill._ops.registry import Gradients, has_values, require, unbuilt
from foothill._ops.selection import NO_BAND, TRAINING_OPTIONS, Piece

_INT8_SHRINK = 1024  # so that a product of int8 rows fits fp16
_SMALLEST_PROBABILITY = 1e-8
_OPTIONS = (
    "Tensor? actual_seq_lengths_query=None, Tensor? actual_seq_lengths_key=None, Tensor? block_table=None, "
    f"str layout_query='BSND', str layout_key='BSND', int sparse_count=2048, int sparse_mode=3, {NO_BAND}"
)


def _rectified(query: Tensor, keys: Tensor) -> Tensor:
    """[tokens, heads, keys], in fp32."""
    if query.dtype == torch.int8:
        return (kernels.matmul(query, keys.mT, None, torch.int32).relu_() / _INT8_SHRINK).half().float()
    if query.element_size() == 1:
        query, keys = query.bfloat16(), keys.bfloat16()
    return kernels.matmul(query, keys.mT, None, torch.float32).relu_()


def _best(
    query: Tensor,
    key: Tensor,
    weights: Tensor,
    actual_seq_lengths_query: Tensor | None,
    actual_seq_lengths_key: Tensor | None,
    block_table: Tensor | None,
    layout_query: str,
    layout_key: str,
    sparse_count: int,
    sparse_mode: int,
    key_dequant_scale: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Indices and scores, best first. After the last key that a query sees they are -1 and -inf."""
    selection.check_layouts(query, key, layout_query, layout_key, sparse_mode, block_table)
    require(weights.shape == query.shape[:-1], "weights {} do not fit the query {}", weights.shape, query.shape)
    require(sparse_count > 0, "sparse_count must be positive")
    shape = (*query.shape[:-2], 1, sparse_count)
    indices, values = (
        query.new_full(shape, -1, dtype=torch.int32),
        query.new_full(shape, -torch.inf, dtype=torch.float32),
    )
    if not has_values(query):
        return indices, values
    wholes = selection.sequences(query, key, actual_seq_lengths_query, actual_seq_lengths_key, sparse_mode, block_table)
    cache, scales = selection.as_cache(key), None
    if key_dequant_scale is not None:
        scales = selection.as_cache(key_dequant_scale.reshape(*key.shape[:-1], 1))
    selection.touch(wholes, cache, scales)
    queries, weights = query.flatten(0, -3), weights.flatten(0, -2)[:, None].float()
    for whole in wholes:
        keys, factors = whole.read(cache), None if scales is None else whole.read(scales).T
        for part in selection.in_parts(whole, queries.shape[1] * len(keys)):
            seen = len(part.slots)
            scores = (weights[part.rows] @ _rectified(queries[part.rows], keys[:seen]))[:, 0]
            scores = scores if factors is None else scores * factors[:, :seen]
            best, at = scores.masked_fill(part.hidden, -torch.inf).sort(descending=True, stable=True)
            for result, found in ((indices, at.masked_fill(part.hidden, -1)), (values, best)):
                result.view(-1, sparse_count)[part.rows, :seen] = found[:, :sparse_count]
    return indices, values


@variant_of(
    _best,
    f"npu_lightning_indexer(Tensor query, Tensor key, Tensor weights, *, {_OPTIONS}, bool return_value=False) "
    "-> (Tensor, Tensor)",
)
def npu_lightning_indexer(return_value: bool, **given: Any) -> tuple[Tensor, Tensor]:
    """The keys that score best for each query, in BSND, TND or a paged cache; full or causal."""
    indices, values = _best(**given)
    return indices, values.to(given["query"].dtype) if return_value else given["query"].new_empty(0)


@variant_of(
    _best,
    "npu_quant_lightning_indexer(Tensor query, Tensor key, Tensor weights, Tensor query_dequant_scale, "
    f"Tensor key_dequant_scale, int query_quant_mode, int key_quant_mode, *, {_OPTIONS}, int? query_dtype=None, "
    "int? key_dtype=None) -> Tensor",
)
def npu_quant_lightning_indexer(
    weights: Tensor, query_dequant_scale: Tensor, query_quant_mode: int, key_quant_mode: int, **given: Any
) -> Tensor:
    """`npu_lightning_indexer` in int8 or FP8, with a scale for each token and head."""
    unbuilt(query_quant_mode=query_quant_mode, key_quant_mode=key_quant_mode)
    return _best(weights=weights * query_dequant_scale, **given)[0]


def _backward(
    query: Tensor, key: Tensor, weights: Tensor, pieces: list[Piece], upstream_of: Callable[[Piece, Tensor], Tensor]
) -> tuple[Tensor, ...]:
    """`upstream_of` is given the scores of the selected keys, and gives their gradient."""
    totals = to_query, to_key, to_weights = [
        each.new_zeros(each.shape, dtype=torch.float32) for each in (query, key, weights)
    ]
    for piece in pieces:
        queries, keys = query.flatten(0, -3)[piece.rows], piece.read(selection.as_cache(key))
        factors, rectified = weights.flatten(0, -2)[piece.rows, :, None], _rectified(queries, keys)
        upstream = upstream_of(piece, (factors * rectified).sum(1)).float().masked_fill(piece.hidden, 0)[:, None]
        to_products = upstream * factors * (rectified > 0)
        to_weights.flatten(0, -2)[piece.rows] = (upstream * rectified).sum(2)
        to_query.flatten(0, -3)[piece.rows] = kernels.matmul(to_products, keys.float(), None, torch.float32)
        piece.add_to(to_key, kernels.matmul(to_products.mT, queries.float(), None, torch.float32))
    return tuple(total.to(each.dtype) for total, each in zip(totals, (query, key, weights), strict=True))


@operator(
    "npu_lightning_indexer_grad(Tensor query, Tensor key, Tensor dy, Tensor sparse_indices, Tensor weights, "
    f"Tensor? actual_seq_lengths_query=None, Tensor? actual_seq_lengths_key=None, {TRAINING_OPTIONS}) "
    "-> (Tensor, Tensor, Tensor)"
)
def npu_lightning_indexer_grad(
    query: Tensor,
    key: Tensor,
    dy: Tensor,
    sparse_indices: Tensor,
    weights: Tensor,
    actual_seq_lengths_query: Tensor | None,
    actual_seq_lengths_key: Tensor | None,
    layout: str,
    sparse_mode: int,
    pre_tokens: int,
    next_tokens: int,
) -> tuple[Tensor, ...]:
    """From the gradient of the scores of `npu_lightning_indexer` to those of its query, key and weights."""
    require(
        dy.numel() == sparse_indices.numel(), "dy {} does not fit sparse_indices {}", dy.shape, sparse_indices.shape
    )
    lengths, band = (actual_seq_lengths_query, actual_seq_lengths_key), (pre_tokens, next_tokens)
    pieces = selection.for_training(query, key, sparse_indices, lengths, layout, sparse_mode, band)
    return _backward(
        query, key, weights, pieces, lambda piece, _: dy.flatten(0, -2)[piece.rows].gather(1, piece.columns)
    )


@gradient_of(npu_lightning_indexer, outputs=(1,))
def _(call: Any, upstream: Tensor) -> Gradients:
    unbuilt(block_table=call.block_table is not None)
    options = call.actual_seq_lengths_query, call.actual_seq_lengths_key, call.layout_query, call.sparse_mode
    found = ops.npu_lightning_indexer_grad(call.query, call.key, upstream, call.results[0], call.weights, *options)
    return dict(zip(("query", "key", "weights"), found, strict=True))


@operator(
    "npu_sparse_lightning_indexer_grad_kl_loss(Tensor query, Tensor key, Tensor query_index, Tensor key_index, "
    "Tensor weights, Tensor sparse_indices, Tensor softmax_max, Tensor softmax_sum, float scale_value, *, "
    "Tensor? query_rope=None, Tensor? key_rope=None, SymInt[]? actual_seq_qlen=None, SymInt[]? actual_seq_klen=None, "
    f"{TRAINING_OPTIONS}, Tensor? sinks=None) -> (Tensor, Tensor, Tensor, Tensor)"
)
def npu_sparse_lightning_indexer_grad_kl_loss(
    query: Tensor,
    key: Tensor,
    query_index: Tensor,
    key_index: Tensor,
    weights: Tensor,
    sparse_indices: Tensor,
    softmax_max: Tensor,
    softmax_sum: Tensor,
    scale_value: float,
    query_rope: Tensor | None,
    key_rope: Tensor | None,
    actual_seq_qlen: Sequence[int] | None,
    actual_seq_klen: Sequence[int] | None,
    layout: str,
    sparse_mode: int,
    pre_tokens: int,
    next_tokens: int,
) -> tuple[Tensor, ...]:
    """The indexer's gradients, and its loss: the KL divergence from attention's probabilities, summed over tokens."""
    lengths, band = (actual_seq_qlen or None, actual_seq_klen or None), (pre_tokens, next_tokens)
    pieces = selection.for_training(query, key, sparse_indices, lengths, layout, sparse_mode, band)
    queries, cache = (
        selection.joined(query, query_rope).flatten(0, -3),
        selection.as_cache(selection.joined(key, key_rope)),
    )
    row_max, row_sum = (each.reshape(*queries.shape[:2], 1) for each in (softmax_max, softmax_sum))
    loss = query.new_zeros(1, dtype=torch.float32)

    def upstream_of(piece: Piece, scores: Tensor) -> Tensor:
        products = kernels.matmul(queries[piece.rows], piece.read(cache).mT, None, torch.float32)
        by_head = (products * scale_value - row_max[piece.rows]).exp() / row_sum[piece.rows]
        target = torch.nn.functional.normalize(by_head.sum(1).masked_fill(piece.hidden, 0), 1, 1)
        guess = scores.masked_fill(piece.hidden, -torch.inf).softmax(1).masked_fill(piece.hidden, 0)
        ratio = target.clamp(min=_SMALLEST_PROBABILITY) / guess.clamp(min=_SMALLEST_PROBABILITY)
        loss.add_((target * ratio.log()).sum())
        return guess - target

    return *_backward(query_index, key_index, weights, pieces, upstream_of), loss

"""Sorting tokens by expert and back, where a [tokens, experts] map of flags has the choices.

Without drop_and_pad, sorted_indices has the row of each choice. With it, each expert has as many rows, and
sorted_indices has the token of each row.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from foothill._ops.npu.moe_permute import check_indices, rows_or_zeros, summed_into
from foothill._ops.npu.namespace import gradient_of, operator, ops
from foothill._ops.registry import Gradients, has_values, require


def _chosen_first(flags: Tensor) -> Tensor:
    return (flags == 0).argsort(dim=-1, stable=True)


def _pairs(sorted_indices: Tensor, tokens: int, padded: bool) -> tuple[Tensor, Tensor]:
    """The row and the token of each choice."""
    count = sorted_indices.shape[0]
    each = torch.arange(count, dtype=torch.int32, device=sorted_indices.device)
    return (each, sorted_indices) if padded else (sorted_indices, each // max(count // max(tokens, 1), 1))


def _cells(rows: Tensor, tokens: Tensor, shape: Sequence[int], routing_map: Tensor | None, padded: bool) -> Tensor:
    """Where in the flattened map each choice is."""
    if padded:
        experts = rows // max(rows.shape[0] // shape[1], 1)
    else:
        require(routing_map is not None and routing_map.shape == tuple(shape), "probs needs a routing_map of its shape")
        assert routing_map is not None
        experts = _chosen_first(routing_map.T.flatten())[rows.long()] // max(shape[0], 1)
    return torch.where(rows < 0, -1, tokens.long() * shape[1] + experts)


@operator(
    "npu_moe_token_permute_with_routing_map(Tensor tokens, Tensor routing_map, *, Tensor? probs=None, "
    "int? num_out_tokens=None, bool drop_and_pad=False) -> (Tensor, Tensor, Tensor)"
)
def npu_moe_token_permute_with_routing_map(
    tokens: Tensor, routing_map: Tensor, *, probs: Tensor | None, num_out_tokens: int | None, drop_and_pad: bool
) -> tuple[Tensor, Tensor | None, Tensor]:
    """Sorts tokens and `probs` by the experts that a map flags, dropless or cut and padded to a capacity."""
    is_sound = tokens.dim() == routing_map.dim() == 2 and tokens.shape[0] == routing_map.shape[0]
    require(is_sound, "tokens {} and routing_map {} must be [T, H] and [T, E]", tokens.shape, routing_map.shape)
    count, experts = routing_map.shape
    wanted = count if num_out_tokens is None else num_out_tokens
    require(0 <= wanted <= count * experts, "num_out_tokens must lie in [0, {}]", count * experts)
    if drop_and_pad:
        sources = _chosen_first(routing_map.T)[:, : wanted // experts]
        cells = (sources * experts + torch.arange(experts, device=tokens.device)[:, None]).flatten()
        sources = indices = sources.flatten()
    else:
        choices = wanted // max(count, 1)
        if has_values(tokens):
            is_even = (routing_map.count_nonzero(1) == choices).all()
            require(is_even, "num_out_tokens={} needs {} flags in each row of routing_map", wanted, choices)
        order = _chosen_first(routing_map.T.flatten())[: choices * count]
        sources = order % max(count, 1)
        cells, indices = sources * experts + order // max(count, 1), sources.argsort(stable=True)
    return tokens[sources], None if probs is None else probs.flatten()[cells], indices.int()


@operator(
    "npu_moe_token_permute_with_routing_map_grad(Tensor permuted_token_out_grad, Tensor? probs_grad, "
    "Tensor sorted_indices, Tensor routing_map, SymInt experts_num, SymInt tokens_num, bool drop_and_pad) "
    "-> (Tensor, Tensor)"
)
def npu_moe_token_permute_with_routing_map_grad(
    permuted_token_out_grad: Tensor,
    probs_grad: Tensor | None,
    sorted_indices: Tensor,
    routing_map: Tensor,
    experts_num: int,
    tokens_num: int,
    drop_and_pad: bool,
) -> tuple[Tensor, Tensor | None]:
    """The gradients of the tokens and of `probs`."""
    upstream, shape = permuted_token_out_grad, (tokens_num, experts_num)
    rows, tokens = _pairs(sorted_indices, tokens_num, drop_and_pad)
    to_tokens = summed_into(tokens_num, tokens, rows_or_zeros(upstream, rows)).to(upstream.dtype)
    if probs_grad is None:
        return to_tokens, None
    cells = _cells(rows, tokens, shape, routing_map, drop_and_pad)
    to_probs = summed_into(tokens_num * experts_num, cells, rows_or_zeros(probs_grad, rows))
    return to_tokens, to_probs.view(shape).to(probs_grad.dtype)


@gradient_of(npu_moe_token_permute_with_routing_map, outputs=(0, 1))
def _permute(call: Any, upstream: Tensor, of_probs: Tensor | None) -> Gradients:
    tokens, experts = call.routing_map.shape
    to_tokens, to_probs = ops.npu_moe_token_permute_with_routing_map_grad(
        upstream, of_probs, call.results[2], call.routing_map, experts, tokens, call.drop_and_pad
    )
    return {"tokens": to_tokens, "probs": to_probs}


_UNPERMUTE = (
    "npu_moe_token_unpermute_with_routing_map(Tensor permuted_tokens, Tensor sorted_indices, SymInt[] restore_shape, "
    "*, Tensor? probs=None, Tensor? routing_map=None, bool drop_and_pad=False)"
)


@operator(f"_{_UNPERMUTE} -> (Tensor, Tensor, Tensor, Tensor)")
def _npu_moe_token_unpermute_with_routing_map(
    permuted_tokens: Tensor,
    sorted_indices: Tensor,
    restore_shape: Sequence[int],
    *,
    probs: Tensor | None,
    routing_map: Tensor | None,
    drop_and_pad: bool,
) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
    """Also gives the row, the token and the weight of each choice, for the gradient."""
    is_sound = len(restore_shape) == 2 and permuted_tokens.shape[1:] == (restore_shape[1],)
    require(is_sound, "restore_shape {} does not fit rows of shape {}", restore_shape, permuted_tokens.shape)
    bounds = (0, restore_shape[0]) if drop_and_pad else (-1, permuted_tokens.shape[0])
    check_indices(sorted_indices, "sorted_indices", *bounds)
    rows, tokens = _pairs(sorted_indices.clone(), restore_shape[0], drop_and_pad)
    values, weights = rows_or_zeros(permuted_tokens, rows), None
    if probs is not None:
        cells = _cells(rows, tokens, probs.shape, routing_map, drop_and_pad)
        weights = rows_or_zeros(probs.flatten(), cells).to(probs.dtype)
        values *= weights[:, None]
    return summed_into(restore_shape[0], tokens, values).to(permuted_tokens.dtype), rows, tokens, weights


@operator(f"{_UNPERMUTE} -> Tensor")
def npu_moe_token_unpermute_with_routing_map(
    permuted_tokens: Tensor,
    sorted_indices: Tensor,
    restore_shape: Sequence[int],
    *,
    probs: Tensor | None,
    routing_map: Tensor | None,
    drop_and_pad: bool,
) -> Tensor:
    """Sums each token's rows, weighted by `probs`, dropless or padded."""
    return _npu_moe_token_unpermute_with_routing_map(**locals())[0]


@operator(
    "npu_moe_token_unpermute_with_routing_map_grad(Tensor unpermuted_tokens_grad, Tensor out_index, "
    "Tensor permuted_token_id, Tensor? routing_map, Tensor? permuted_tokens, Tensor? probs, bool drop_and_pad, "
    "SymInt[] restore_shape) -> (Tensor, Tensor)"
)
def npu_moe_token_unpermute_with_routing_map_grad(
    unpermuted_tokens_grad: Tensor,
    out_index: Tensor,
    permuted_token_id: Tensor,
    routing_map: Tensor | None,
    permuted_tokens: Tensor | None,
    probs: Tensor | None,
    drop_and_pad: bool,
    restore_shape: Sequence[int],
) -> tuple[Tensor, Tensor | None]:
    """The gradients of the rows and of `probs`."""
    dtype, to_probs = unpermuted_tokens_grad.dtype, None
    upstream = rows_or_zeros(unpermuted_tokens_grad, permuted_token_id)
    if probs is not None:
        require(permuted_tokens is not None, "probs needs permuted_tokens")
        assert permuted_tokens is not None
        cells = _cells(out_index, permuted_token_id, probs.shape, routing_map, drop_and_pad)
        products = (upstream * rows_or_zeros(permuted_tokens, out_index)).sum(1)
        to_probs = summed_into(probs.numel(), cells, products).view(probs.shape).to(dtype)
        upstream *= rows_or_zeros(probs.flatten(), cells)[:, None]
    return summed_into(out_index.shape[0], out_index, upstream).to(dtype), to_probs


@gradient_of(npu_moe_token_unpermute_with_routing_map)
@gradient_of(_npu_moe_token_unpermute_with_routing_map)
def _unpermute(call: Any, upstream: Tensor) -> Gradients:
    rows, tokens = _pairs(call.sorted_indices, call.restore_shape[0], call.drop_and_pad)
    to_rows, to_probs = ops.npu_moe_token_unpermute_with_routing_map_grad(
        upstream, rows, tokens, call.routing_map, call.permuted_tokens, call.probs, call.drop_and_pad, upstream.shape
    )
    return {"permuted_tokens": to_rows[: call.permuted_tokens.shape[0]], "probs": to_probs}

"""Sorting tokens by expert and back, with gradients."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from foothill._ops.npu.namespace import gradient_of, operator, ops
from foothill._ops.registry import Gradients, has_values, require, series


def choices_of(tokens: Tensor, experts: Tensor) -> int:
    is_sound = tokens.dim() == 2 and experts.dim() in (1, 2) and experts.shape[0] == tokens.shape[0]
    require(is_sound, "tokens {} and experts {} must be [T, H] and [T, K]", tokens.shape, experts.shape)
    return max(1, experts.shape[1]) if experts.dim() == 2 else 1


def check_indices(indices: Tensor, name: str, lowest: int, bound: int) -> None:
    if has_values(indices):
        require(((indices >= lowest) & (indices < bound)).all(), "{} must lie in [{}, {})", name, lowest, bound)


def rows_or_zeros(rows: Tensor, indices: Tensor) -> Tensor:
    """In fp32. Zeros stand for -1, and for the rows that were cut off."""
    padded = torch.cat([rows.float(), rows.new_zeros((1, *rows.shape[1:]), dtype=torch.float32)])
    return padded[indices.long().clamp(max=rows.shape[0])]


def summed_into(count: int, indices: Tensor, rows: Tensor) -> Tensor:
    """The transpose of rows_or_zeros."""
    sums = rows.new_zeros((count + 1, *rows.shape[1:]), dtype=torch.float32)
    return sums.index_add_(0, indices.long().clamp(max=count) % (count + 1), rows.float())[:count]


def _sorted_rows(rows: Tensor, sorted_indices: Tensor) -> Tensor:
    require(rows.dim() == 2, "the permuted rows must be 2-D, but have shape {}", rows.shape)
    lowest = -1 if series() == "A5" else 0
    check_indices(sorted_indices, "sorted_indices", lowest, max(rows.shape[0], sorted_indices.numel()))
    return rows_or_zeros(rows, sorted_indices.flatten())


@operator(
    "npu_moe_token_permute(Tensor tokens, Tensor indices, int? num_out_tokens=None, "
    "bool padded_mode=False) -> (Tensor, Tensor)"
)
def npu_moe_token_permute(tokens: Tensor, indices: Tensor, num_out_tokens: int | None) -> tuple[Tensor, Tensor]:
    """A copy of each token for each of its experts, sorted by expert, and where the copies went."""
    choices = choices_of(tokens, indices)
    order = indices.flatten().argsort(stable=True)
    return tokens[order[: num_out_tokens or None] // choices], order.argsort().int()


@operator(
    "npu_moe_token_permute_grad(Tensor tokens, Tensor grad_permuted_tokens, Tensor indices, Tensor sorted_indices, "
    "bool padded_mode=False) -> Tensor"
)
def npu_moe_token_permute_grad(
    tokens: Tensor, grad_permuted_tokens: Tensor, indices: Tensor, sorted_indices: Tensor
) -> Tensor:
    """The gradient of the tokens."""
    rows = _sorted_rows(grad_permuted_tokens, sorted_indices)
    return rows.view(tokens.shape[0], choices_of(tokens, indices), rows.shape[1]).sum(1).to(tokens.dtype)


@gradient_of(npu_moe_token_permute)
def _permute(call: Any, upstream: Tensor) -> Gradients:
    return {"tokens": ops.npu_moe_token_permute_grad(call.tokens, upstream, call.indices, call.results[1])}


# Only padded_mode reads restore_shape, yet callers pass it.
_UNPERMUTING = "Tensor sorted_indices, Tensor? probs=None, bool padded_mode=False, SymInt[]? restore_shape=None"


@operator(f"npu_moe_token_unpermute(Tensor permuted_tokens, {_UNPERMUTING}) -> Tensor")
def npu_moe_token_unpermute(
    permuted_tokens: Tensor, sorted_indices: Tensor, probs: Tensor | None, restore_shape: Sequence[int] | None
) -> Tensor:
    """Puts the copies back in order. With `probs`, it gives each token's weighted sum, to which a copy with the
    weight 0 adds nothing, whatever it holds: vllm-ascend's expert parallelism relies on that."""
    rows = _sorted_rows(permuted_tokens, sorted_indices)
    if probs is not None:
        is_sound = probs.dim() == 2 and probs.numel() == rows.shape[0]
        require(is_sound, "probs {} must be [T, K] for {} indices", probs.shape, rows.shape[0])
        rows = (rows.unflatten(0, probs.shape) * probs[..., None]).masked_fill(probs[..., None] == 0, 0).sum(1)
    return rows.to(permuted_tokens.dtype)


@operator(
    f"npu_moe_token_unpermute_grad(Tensor permuted_tokens, Tensor grad_unpermuted_tokens, {_UNPERMUTING}) "
    "-> (Tensor, Tensor)"
)
def npu_moe_token_unpermute_grad(
    permuted_tokens: Tensor,
    grad_unpermuted_tokens: Tensor,
    sorted_indices: Tensor,
    probs: Tensor | None,
    restore_shape: Sequence[int] | None,
) -> tuple[Tensor, Tensor | None]:
    """The gradients of the copies and of `probs`."""
    upstream, to_probs = grad_unpermuted_tokens.float(), None
    if probs is not None:
        rows = _sorted_rows(permuted_tokens, sorted_indices).unflatten(0, probs.shape)
        to_probs = (rows * upstream[:, None]).sum(2).to(probs.dtype)
        upstream = (upstream[:, None] * probs[..., None]).flatten(0, 1)
    return summed_into(permuted_tokens.shape[0], sorted_indices.flatten(), upstream).to(permuted_tokens.dtype), to_probs


@gradient_of(npu_moe_token_unpermute)
def _unpermute(call: Any, upstream: Tensor) -> Gradients:
    to_rows, to_probs = ops.npu_moe_token_unpermute_grad(
        call.permuted_tokens, upstream, call.sorted_indices, call.probs
    )
    return {"permuted_tokens": to_rows, "probs": to_probs}

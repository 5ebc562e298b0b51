"""Routing tokens to experts and back."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from foothill._ops import kernels
from foothill._ops.npu.namespace import gradient_of, operator, ops
from foothill._ops.npu.quantization import saturate
from foothill._ops.registry import Gradients, has_values, require, unbuilt


def _choices(tokens: Tensor, experts: Tensor) -> int:
    is_sound = tokens.dim() == 2 and experts.dim() in (1, 2) and experts.shape[0] == tokens.shape[0]
    require(is_sound, "tokens {} and experts {} must be [T, H] and [T, K]", tokens.shape, experts.shape)
    return max(1, experts.shape[1]) if experts.dim() == 2 else 1


def _rows_or_zeros(rows: Tensor, indices: Tensor) -> Tensor:
    """Zeros stand for the rows that were cut off."""
    if has_values(rows):
        bound = max(rows.shape[0], indices.numel())
        require(((indices >= 0) & (indices < bound)).all(), "sorted_indices must lie in [0, {})", bound)
    padded = torch.cat([rows.float(), rows.new_zeros((1, rows.shape[1]), dtype=torch.float32)])
    return padded[indices.flatten().long().clamp(max=rows.shape[0])]


@operator(
    "npu_moe_token_permute(Tensor tokens, Tensor indices, int? num_out_tokens=None, "
    "bool padded_mode=False) -> (Tensor, Tensor)"
)
def npu_moe_token_permute(
    tokens: Tensor, indices: Tensor, num_out_tokens: int | None, padded_mode: bool
) -> tuple[Tensor, Tensor]:
    unbuilt(padded_mode=padded_mode)
    choices = _choices(tokens, indices)
    order = indices.flatten().argsort(stable=True)
    return tokens[order[: num_out_tokens or None] // choices], order.argsort().int()


@gradient_of(npu_moe_token_permute)
def _permute(call: Any, upstream: Tensor) -> Gradients:
    ones = upstream.new_ones((call.tokens.shape[0], _choices(call.tokens, call.indices)))
    return {"tokens": ops.npu_moe_token_unpermute(upstream, call.results[1], ones)}


@operator(
    "npu_moe_token_unpermute(Tensor permuted_tokens, Tensor sorted_indices, Tensor? probs=None, "
    "bool padded_mode=False, SymInt[]? restore_shape=None) -> Tensor"
)
def npu_moe_token_unpermute(
    permuted_tokens: Tensor,
    sorted_indices: Tensor,
    probs: Tensor | None,
    padded_mode: bool,
    restore_shape: Sequence[int] | None,
) -> Tensor:
    unbuilt(padded_mode=padded_mode)  # the only mode that reads restore_shape
    require(permuted_tokens.dim() == 2, "permuted_tokens must be 2-D, but has shape {}", permuted_tokens.shape)
    rows = _rows_or_zeros(permuted_tokens, sorted_indices)
    if probs is not None:
        require(
            probs.dim() == 2 and probs.numel() == rows.shape[0],
            "probs {} must be [T, K] for {} indices",
            probs.shape,
            rows.shape[0],
        )
        rows = (rows.unflatten(0, probs.shape) * probs[..., None]).sum(1)
    return rows.to(permuted_tokens.dtype)


@operator(
    "npu_moe_token_unpermute_grad(Tensor permuted_tokens, Tensor grad_unpermuted_tokens, Tensor sorted_indices, "
    "Tensor? probs=None) -> (Tensor, Tensor)"
)
def npu_moe_token_unpermute_grad(
    permuted_tokens: Tensor, grad_unpermuted_tokens: Tensor, sorted_indices: Tensor, probs: Tensor | None
) -> tuple[Tensor, Tensor]:
    upstream, count = grad_unpermuted_tokens.float(), permuted_tokens.shape[0]
    to_probs = upstream.new_empty(0)
    if probs is not None:
        rows = _rows_or_zeros(permuted_tokens, sorted_indices).unflatten(0, probs.shape)
        to_probs = (rows * upstream[:, None]).sum(2).to(probs.dtype)
        upstream = (upstream[:, None] * probs[..., None]).flatten(0, 1)
    to_rows = upstream.new_zeros((count + 1, upstream.shape[1]))
    to_rows.index_add_(0, sorted_indices.flatten().long().clamp(max=count), upstream)
    return to_rows[:count].to(permuted_tokens.dtype), to_probs


@gradient_of(npu_moe_token_unpermute)
def _unpermute(call: Any, upstream: Tensor) -> Gradients:
    to_rows, to_probs = ops.npu_moe_token_unpermute_grad(
        call.permuted_tokens, upstream, call.sorted_indices, call.probs
    )
    return {"permuted_tokens": to_rows, "probs": to_probs}


@operator("npu_moe_gating_top_k_softmax(Tensor x, Tensor? finished=None, int k=1) -> (Tensor, Tensor, Tensor)")
def npu_moe_gating_top_k_softmax(x: Tensor, finished: Tensor | None, k: int) -> tuple[Tensor, Tensor, Tensor]:
    require(x.dim() in (2, 3) and 0 <= k <= x.shape[-1], "cannot take the top {} of shape {}", k, x.shape)
    weights, experts = (each[..., :k] for each in x.float().softmax(-1).sort(descending=True, stable=True))
    if finished is not None:
        require(finished.shape == x.shape[:-1], "finished {} does not match x {}", finished.shape, x.shape)
        experts = experts.masked_fill(finished[..., None], x.shape[-1])
    tokens = x.flatten(0, -2).shape[0]
    rows = torch.arange(k * tokens, dtype=torch.int32, device=x.device).view(k, tokens).T.reshape(experts.shape)
    return weights.to(x.dtype).contiguous(), experts.int().contiguous(), rows.contiguous()


def _counts_as(kind: int, counts: Tensor, first: int, experts: int) -> Tensor:
    if kind < 2:
        return counts if kind == 1 else counts.cumsum(0)
    order = (counts == 0).int().argsort(stable=True)
    pairs = torch.stack([order + first, counts[order]], 1) * (counts[order] > 0)[:, None]
    return torch.cat([pairs, pairs.new_zeros((experts - pairs.shape[0], 2))])


@operator(
    "npu_moe_init_routing_v2(Tensor x, Tensor expert_idx, *, Tensor? scale=None, Tensor? offset=None, "
    "int active_num=-1, int expert_capacity=-1, int expert_num=-1, int drop_pad_mode=0, "
    "int expert_tokens_num_type=0, bool expert_tokens_num_flag=False, "
    "int quant_mode=-1, SymInt[] active_expert_range=[], int row_idx_type=0) -> (Tensor, Tensor, Tensor, Tensor)"
)
def npu_moe_init_routing_v2(
    x: Tensor,
    expert_idx: Tensor,
    *,
    scale: Tensor | None,
    offset: Tensor | None,
    active_num: int,
    expert_capacity: int,
    expert_num: int,
    drop_pad_mode: int,
    expert_tokens_num_type: int,
    expert_tokens_num_flag: bool,
    quant_mode: int,
    active_expert_range: Sequence[int],
    row_idx_type: int,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    unbuilt(
        quant_mode=quant_mode not in (-1, 0, 1),
        drop_pad_mode=drop_pad_mode not in (0, 1),
        expert_tokens_num_type=expert_tokens_num_type not in (0, 1, 2),
        row_idx_type=row_idx_type not in ((0,) if drop_pad_mode else (0, 1)),
    )
    choices, experts = _choices(x, expert_idx), expert_idx.flatten().long()
    total = experts.numel()
    counted = bool(active_expert_range) or expert_num > 0
    require(counted or not (expert_tokens_num_flag or drop_pad_mode), "expert_num is needed to count tokens")
    first, last = active_expert_range or (0, expert_num if counted else 2**31)
    require(
        0 <= first < last and (expert_num <= 0 or last <= expert_num),
        "active_expert_range [{}, {}) is not within the experts",
        first,
        last,
    )

    # Inactive choices sort last, as one more expert.
    active = last - first
    local = torch.where((experts >= first) & (experts < last), experts - first, active)
    sorted_local, order = local.sort(stable=True)
    places = torch.arange(total, device=x.device)
    counts = (
        places.new_zeros(active + 1).index_add_(0, local, torch.ones_like(local)) if counted else places.new_zeros(1)
    )
    if drop_pad_mode:
        require(expert_capacity > 0, "drop_pad_mode=1 needs an expert_capacity")
        within = places - (counts.cumsum(0) - counts)[sorted_local]
        kept, places, size = (
            (sorted_local < active) & (within < expert_capacity),
            sorted_local * expert_capacity + within,
            active * expert_capacity,
        )
    else:
        size = min(active_num, total) if active_num > 0 else total
        kept = sorted_local < active

    rows, scales = x[order // choices], x.new_zeros(total, dtype=torch.float32)
    if quant_mode == 1:
        smooth = None if scale is None else scale.reshape(-1, x.shape[1])
        require(smooth is None or smooth.shape[0] in (1, active), "scale must have 1 or {} rows", active)
        rows, scales = kernels.quantize(
            rows if smooth is None else rows.float() * smooth[sorted_local.clamp(max=smooth.shape[0] - 1)]
        )
    elif quant_mode == 0:
        require(scale is not None and offset is not None, "quant_mode=0 needs scale and offset")
        rows = saturate(rows.float() * scale + offset, torch.int8)  # type: ignore[operator]
    elif scale is not None:
        scales = scale.float()[order // choices]

    def placed(values: Tensor) -> Tensor:
        targets = torch.where(kept & (places < size), places, size)  # the rest go to a spare row
        return values.new_zeros((size + 1, *values.shape[1:])).index_copy_(0, targets, values)[:size]

    row_index = (
        torch.where(kept, order, -1)
        if row_idx_type
        else torch.empty_like(order).index_copy_(0, order, torch.where(kept, places, -1))
    )
    expanded = placed(rows).unflatten(0, (active, expert_capacity)) if drop_pad_mode else placed(rows)
    tally = _counts_as(expert_tokens_num_type, counts[:-1], first, max(expert_num, active) if counted else 0)
    if has_values(x) and active_expert_range and not drop_pad_mode:
        inactive = torch.arange(total, device=x.device) >= kept.sum()
        kernels.leaves_undefined(0, inactive[:size, None])
        kernels.leaves_undefined(3, inactive[:size])
    return expanded, row_index.int(), tally, placed(scales)

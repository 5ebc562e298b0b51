"""Sending tokens to the ranks of their experts, and the results back.

The device sends each token to those ranks alone. The host does not know how many that makes, so here every rank is
sent all tokens, and picks its own.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from foothill._ops.forms import bundled, defaults_of, translated
from foothill._ops.npu.collectives import Ranks, operator_in_parts
from foothill._ops.npu.moe_permute import rows_or_zeros
from foothill._ops.npu.moe_routing import QUANT_MODES
from foothill._ops.npu.namespace import ops
from foothill._ops.registry import Namespace, require, series, unbuilt
from foothill._ops.small_floats import kind_of

_DYNAMIC_INT8, _MX = 2, 4  # of quant_mode
_parts = Namespace("npu")  # which torch_npu does not export


class _Placement:
    """The first ranks hold a shared expert each, and the others the routed experts, in order.

    Each of those is a *seat*. A choice's *key* is its seat and then the rank that it comes from, as one number.
    """

    def __init__(self, call: Any) -> None:
        unbuilt(tp_world_size=call.tp_world_size > 1)
        size, experts, ids = call.ep_world_size, call.moe_expert_num, call.expert_ids
        self.rank, self.shared_ranks = call.ep_rank_id, call.shared_expert_rank_num
        self.shared, others = call.shared_expert_num if self.shared_ranks else 0, size - self.shared_ranks
        require(ids.dim() == 2 and ids.dtype == torch.int32, "expert_ids must be [T, K] of int32")
        require(0 <= self.rank < size, "there is no rank {} among {}", self.rank, size)
        require(others > 0 and experts % others == 0, "{} experts do not split over {} ranks", experts, others)
        is_even = not self.shared_ranks or (self.shared > 0 and self.shared_ranks % self.shared == 0)
        require(is_even, "{} ranks do not split over {} shared experts", self.shared_ranks, self.shared)
        self.ranks = Ranks(call.group_ep, ids, size, self.rank)
        self.tokens = call.global_bs // size or ids.shape[0]  # the most that a rank has
        self.copies = self.shared_ranks // max(self.shared, 1)
        self.is_shared = self.rank < self.shared_ranks
        self.seats = 1 if self.is_shared else experts // others
        self.first_seat = self.rank + (self.rank - self.shared_ranks) * (self.seats - 1)
        self.own_keys = [self.first_seat * size, (self.first_seat + self.seats) * size]

    def gathered(self, rows: Tensor, padding: int = 0) -> Tensor:
        missing = self.tokens - rows.shape[0]
        require(missing >= 0, "global_bs allows {} tokens to a rank, but there are {}", self.tokens, rows.shape[0])
        return self.ranks.all_gather(functional.pad(rows, (0, 0, 0, missing), value=padding) if missing else rows)

    def keys(self, expert_ids: Tensor, mask: Tensor | None) -> Tensor:
        """Of every rank's tokens, with the shared experts as further choices. Those that go nowhere are -1."""
        size = self.ranks.size
        keys = expert_ids.mul(size).add_(self.shared_ranks * size + self.rank)
        if self.shared:
            seats = range(self.rank % self.copies, self.shared_ranks, self.copies)
            keys = torch.cat([keys, *(torch.full_like(keys[:, :1], seat * size + self.rank) for seat in seats)], 1)
        if mask is not None:
            mask = mask.view(keys.shape[0], -1)
            if self.shared and mask.shape[1] > 1:
                mask = torch.cat([mask, mask.any(1, keepdim=True).expand(-1, self.shared)], 1)
            keys = torch.where(mask, keys, -1)
        return self.gathered(keys, -1)

    def weights(self, expert_scales: Tensor) -> Tensor:
        """One for each key."""
        return self.gathered(functional.pad(expert_scales, (0, self.shared), value=1) if self.shared else expert_scales)


_GROUP = "str group_ep, int ep_world_size, int ep_rank_id, int moe_expert_num"
_LAYOUT = (
    "str group_tp='', int tp_world_size=0, int tp_rank_id=0, int expert_shard_type=0, int shared_expert_num=1, "
    "int shared_expert_rank_num=0"
)
_SPECIAL = "str comm_alg='', int zero_expert_num=0, int copy_expert_num=0, int const_expert_num=0"
_UNBUILT = (
    "tp_rank_id expert_shard_type elastic_info performance_info x_dtype scales_dtype out_dtype "
    "activation_scale weight_scale group_list group_list_type const_expert_num const_expert_alpha_1 "
    "const_expert_alpha_2 const_expert_v"
)

_SENT = (
    f"Tensor x, Tensor expert_ids, {_GROUP}, *, Tensor? scales=None, Tensor? x_active_mask=None, "
    "Tensor? expert_scales=None"
)
_SENDING = f"{_LAYOUT}, int quant_mode=0, int global_bs=0, int expert_token_nums_type=1"
_RECEIVED = "(Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)"
_DISPATCH = (
    f"npu_moe_distribute_dispatch_v2({_SENT}, Tensor? elastic_info=None, Tensor? performance_info=None, {_SENDING}, "
    f"{_SPECIAL}, int? y_dtype=None, int? x_dtype=None, int? scales_dtype=None) -> {_RECEIVED}"
)


@bundled(operator_in_parts, _DISPATCH, _UNBUILT)
def _dispatch(call: Any) -> tuple[Tensor, ...]:
    """Sends tokens to their experts' ranks, as they are, as int8 or in an MX format. Masks, and shared, zero and copy
    experts work."""
    x, scales, mode = call.x, call.scales, call.quant_mode
    kind = kind_of("npu_moe_distribute_dispatch_v2", call.y_dtype, torch.int8 if mode else x.dtype)
    unbuilt(
        quant_mode=mode not in (0, _DYNAMIC_INT8, _MX),
        y_dtype=kind not in QUANT_MODES or (kind == "int8") == (mode == _MX)
        if mode
        else f"torch.{kind}" != str(x.dtype),
        scales=scales is not None and not mode and x.element_size() > 1,
    )
    place = _Placement(call)
    size, (tokens, choices) = place.ranks.size, call.expert_ids.shape
    require(x.dim() == 2 and x.shape[0] == tokens, "x must be 2-D with {} rows, but has shape {}", tokens, x.shape)
    require(call.expert_token_nums_type in (0, 1), "expert_token_nums_type must be 0 or 1")
    room = place.tokens * (-(-size // place.copies) if place.is_shared else size * min(place.seats, choices))

    if scales is not None and not mode:  # the tokens are quantised already
        scales = place.gathered(scales.view(torch.uint8)).view(scales.dtype)
    elif scales is not None:  # a row for each expert, the shared ones first
        row = place.rank // place.copies if place.is_shared else place.first_seat - place.shared_ranks + place.shared
        scales = scales[row : row + place.seats].repeat_interleave(size, 0)
    keys = place.keys(call.expert_ids, call.x_active_mask)
    options = {"active_num": room, "active_expert_range": place.own_keys}
    quantising = {"scale": scales, "quant_mode": QUANT_MODES[kind] if mode else -1}
    rows, _, ends, row_scales = ops.npu_moe_init_routing_v2(
        place.gathered(x), keys, expert_tokens_num_flag=True, **quantising, **options
    )
    if mode == _MX:
        row_scales = row_scales.view(torch.uint8).flatten(1)
    counts = ends[size - 1 :: size]
    counts = counts.diff(prepend=counts.new_zeros(1)) if call.expert_token_nums_type else counts.clone()
    ends, weights = ends.int(), x.new_empty(0, dtype=torch.float32)
    if call.expert_scales is not None:
        column = place.weights(call.expert_scales).view(-1, 1)
        weights = ops.npu_moe_init_routing_v2(column, keys.view(-1, 1), **options)[0].flatten()
        if series() != "A5":  # room for what goes between servers of eight
            ends = functional.pad(ends, (0, 2 * place.tokens * size * choices * (size // 8)))
    # The device's notes for the way back. Here that is found from expert_ids.
    notes = ends.new_zeros(torch.sym_max(tokens * choices, 128 * room))
    return rows, row_scales, notes, counts, ends, ends.new_zeros(call.tp_world_size), weights


@bundled(operator_in_parts, f"npu_moe_distribute_dispatch({_SENT}, {_SENDING}) -> {_RECEIVED}", _UNBUILT)
def _first_dispatch(call: Any) -> tuple[Tensor, ...]:
    """As the second version, without zero and copy experts."""
    rows, row_scales, notes, *others = _dispatch(translated(call, defaults_of(_DISPATCH)))
    return rows, row_scales, notes[: call.expert_ids.numel()], *others


@_parts.operator("moe_combine_sums(Tensor rows, Tensor keys, Tensor weights, int[] own_keys) -> Tensor")
def _sums(rows: Tensor, keys: Tensor, weights: Tensor, own_keys: Sequence[int]) -> Tensor:
    """What this rank's experts add to each token of every rank, in fp32."""
    is_own = (keys >= own_keys[0]) & (keys < own_keys[1])
    places = torch.where(is_own, keys, own_keys[1]).flatten().argsort(stable=True).argsort().view(keys.shape)
    return (rows_or_zeros(rows, torch.where(is_own, places, -1)) * torch.where(is_own, weights, 0)[..., None]).sum(1)


_RETURNED = (
    f"Tensor ep_send_counts, Tensor expert_scales, {_GROUP}, *, Tensor? tp_send_counts=None, Tensor? x_active_mask=None"
)
_COMBINE = (
    f"npu_moe_distribute_combine_v2(Tensor expand_x, Tensor expert_ids, Tensor assist_info_for_combine, {_RETURNED}, "
    "Tensor? expand_scales=None, Tensor? shared_expert_x=None, Tensor? elastic_info=None, Tensor? ori_x=None, "
    "Tensor? const_expert_alpha_1=None, Tensor? const_expert_alpha_2=None, Tensor? const_expert_v=None, "
    f"Tensor? performance_info=None, {_LAYOUT}, int global_bs=0, int comm_quant_mode=0, {_SPECIAL}) -> Tensor"
)


@bundled(operator_in_parts, _COMBINE, _UNBUILT)
def _combine(call: Any) -> Tensor:
    """Undoes the dispatch, and sums each token's weighted results, which may travel as MX FP8. Masks, and shared,
    zero and copy experts work."""
    place, rows, ids, mask = _Placement(call), call.expand_x, call.expert_ids, call.x_active_mask
    require(rows.dim() == 2, "expand_x must be 2-D, but has shape {}", rows.shape)
    require(call.expert_scales.shape == ids.shape, "expert_scales must have the shape of expert_ids, {}", ids.shape)
    unbuilt(comm_quant_mode=call.comm_quant_mode not in (0, _MX))
    if call.comm_quant_mode:
        rows = ops.npu_anti_mx_quant(*ops.npu_dynamic_mx_quant(rows, dst_type=torch.float8_e4m3fn), dst_type=rows.dtype)
    sums = ops.moe_combine_sums(rows, place.keys(ids, mask), place.weights(call.expert_scales), place.own_keys)
    total = place.ranks.reduce_scatter(sums)[: ids.shape[0]]
    if call.copy_expert_num:  # they are numbered after the zero experts, and give the token back
        require(call.ori_x is not None, "copy experts need ori_x")
        copies = ids >= call.moe_expert_num + call.zero_expert_num
        copies = copies if mask is None else copies & mask.view(ids.shape[0], -1)
        total += (call.expert_scales * copies).sum(1, keepdim=True) * call.ori_x
    if call.shared_expert_x is not None:
        total += call.shared_expert_x.reshape(total.shape)
    return total.to(rows.dtype)


@bundled(
    operator_in_parts,
    f"npu_moe_distribute_combine(Tensor expand_x, Tensor expert_ids, Tensor expand_idx, {_RETURNED}, "
    "Tensor? activation_scale=None, Tensor? weight_scale=None, Tensor? group_list=None, Tensor? expand_scales=None, "
    f"Tensor? shared_expert_x=None, {_LAYOUT}, int global_bs=0, int out_dtype=0, int comm_quant_mode=0, "
    "int group_list_type=0) -> Tensor",
    _UNBUILT,
)
def _first_combine(call: Any) -> Any:
    """As the second version, without zero and copy experts."""
    return _combine(translated(call, defaults_of(_COMBINE)))

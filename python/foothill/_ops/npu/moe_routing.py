"""Sorting tokens by expert, for inference."""

from collections.abc import Sequence

import torch
from torch import Tensor

from foothill._ops import kernels, mx
from foothill._ops.npu.moe_permute import choices_of
from foothill._ops.npu.namespace import DEFAULTS, operator
from foothill._ops.npu.quantization import saturate
from foothill._ops.registry import has_values, needs_small_floats, require, unbuilt
from foothill._ops.small_floats import E2M1, E4M3, E5M2, SMALL_FLOATS, kind_of

_PLAIN, _STATIC, _DYNAMIC = -1, 0, 1
_MX_KINDS = {2: E5M2, 3: E4M3, 9: E2M1}  # by quant_mode
QUANT_MODES = {"int8": _DYNAMIC} | {kind: mode for mode, kind in _MX_KINDS.items()}


@operator(
    "npu_moe_init_routing(Tensor x, Tensor row_idx, Tensor expert_idx, int active_num) -> (Tensor, Tensor, Tensor)"
)
def npu_moe_init_routing(
    x: Tensor, row_idx: Tensor, expert_idx: Tensor, active_num: int
) -> tuple[Tensor, Tensor, Tensor]:
    """The tokens sorted by expert, the place of each number in `row_idx`, and the sorted experts."""
    choices, tokens = choices_of(x, expert_idx), x.shape[0]
    require(row_idx.shape == expert_idx.shape, "row_idx {} must be as expert_idx {}", row_idx.shape, expert_idx.shape)
    require(active_num >= 0, "active_num must not be negative")
    experts, order = expert_idx.flatten().sort(stable=True)
    sources = row_idx.flatten()[order].long()
    places = torch.zeros_like(order).index_put_((sources,), torch.arange(order.shape[0], device=x.device))
    return x[sources[: active_num * choices] % max(tokens, 1)], places.int(), experts


@operator("npu_moe_compute_expert_tokens(Tensor sorted_expert_for_source_row, int num_expert) -> Tensor")
def npu_moe_compute_expert_tokens(sorted_expert_for_source_row: Tensor, num_expert: int) -> Tensor:
    """Where each expert's rows end."""
    experts = sorted_expert_for_source_row
    require(experts.dim() == 1 and num_expert > 0, "the experts must be 1-D, and num_expert positive")
    each = torch.arange(num_expert, dtype=experts.dtype, device=experts.device)
    return torch.searchsorted(experts.contiguous(), each, right=True, out_int32=True)


def _counts_as(kind: int, counts: Tensor, first: int, experts: int) -> Tensor:
    if kind < 2:
        return counts if kind == 1 else counts.cumsum(0)
    order = (counts == 0).int().argsort(stable=True)
    pairs = torch.stack([order + first, counts[order]], 1) * (counts[order] > 0)[:, None]
    return torch.cat([pairs, pairs.new_zeros((experts - pairs.shape[0], 2))])


def _picked(rows: Tensor, indices: Tensor) -> Tensor:
    """The CPU cannot index every dtype of one byte."""
    return rows.view(torch.uint8)[indices].view(rows.dtype) if rows.element_size() == 1 else rows[indices]


def _expanded(
    x: Tensor, tokens: Tensor, experts: Tensor, mode: int, scale: Tensor | None, offset: Tensor | None
) -> tuple[Tensor, Tensor]:
    """A row and its scales for each of these tokens, which go to these experts."""
    if mode == _DYNAMIC and scale is not None:
        smooth = scale.reshape(-1, x.shape[1])
        return kernels.quantize(x[tokens].float() * smooth[experts.clamp(max=smooth.shape[0] - 1)])
    scales = x.new_zeros(x.shape[0], dtype=torch.float32)
    if mode == _DYNAMIC:
        x, scales = kernels.quantize(x)
    elif mode == _STATIC:
        require(scale is not None and offset is not None, "quant_mode=0 needs scale and offset")
        x = saturate(x.float() * scale + offset, torch.int8)  # type: ignore[operator]
    elif mode in _MX_KINDS:
        unbuilt(scale=scale is not None)
        x, scales = mx.quantise(x, _MX_KINDS[mode])
        scales = (scales if _MX_KINDS[mode] == E2M1 else scales.flatten(1)).view(torch.float8_e8m0fnu)
    elif scale is not None:
        require(scale.shape[:1] == x.shape[:1], "scale {} must have a row for each token of {}", scale.shape, x.shape)
        scales = scale.view(torch.float8_e8m0fnu) if scale.element_size() == 1 else scale.float()
    return _picked(x, tokens), _picked(scales, tokens)


@operator(
    "npu_moe_init_routing_v2(Tensor x, Tensor expert_idx, *, Tensor? scale=None, Tensor? offset=None, "
    "int active_num=-1, int expert_capacity=-1, int expert_num=-1, int drop_pad_mode=0, "
    "int expert_tokens_num_type=0, bool expert_tokens_num_flag=False, int quant_mode=-1, "
    "SymInt[] active_expert_range=[], int row_idx_type=0, int? x_dtype=None) -> (Tensor, Tensor, Tensor, Tensor)"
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
    x_dtype: int | None,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Sorts and counts tokens by expert, dropless or padded. `quant_mode` is -1, 0 or 1 (int8), or 2, 3 or 9 (MX)."""
    op = "npu_moe_init_routing_v2"
    unbuilt(
        quant_mode=quant_mode not in (_PLAIN, _STATIC, _DYNAMIC, *_MX_KINDS),
        drop_pad_mode=drop_pad_mode not in (0, 1),
        expert_tokens_num_type=expert_tokens_num_type not in (0, 1, 2),
        row_idx_type=row_idx_type not in ((0,) if drop_pad_mode else (0, 1)),
        x_dtype=kind_of(op, x_dtype, x.dtype) in (*SMALL_FLOATS, "int4") and quant_mode != _PLAIN,
    )
    if quant_mode in _MX_KINDS:
        needs_small_floats(op, f"quant_mode={quant_mode}")
    choices, experts = choices_of(x, expert_idx), expert_idx.flatten().long()
    total = experts.numel()
    is_counted = expert_tokens_num_flag or drop_pad_mode
    require(active_expert_range or expert_num > 0 or not is_counted, "expert_num is needed to count tokens")
    first, last = active_expert_range or (0, expert_num if expert_num > 0 else 2**31)
    is_within = 0 <= first < last and (expert_num <= 0 or last <= expert_num)
    require(is_within, "active_expert_range [{}, {}) is not within the experts", first, last)
    active = last - first
    if quant_mode == _DYNAMIC and scale is not None:
        require(scale.numel() in (x.shape[1], active * x.shape[1]), "scale must have 1 or {} rows", active)

    # The experts above the range follow it, and those below it come last.
    local, order = torch.where(experts < first, 2**31, experts - first).sort(stable=True)
    places, kept = torch.arange(total, device=x.device), local < active
    local = local.clamp(max=active)
    size = min(active_num, total) if active_num > 0 else total
    tally = places.new_zeros(())
    if is_counted:
        counts = places.new_zeros(active + 1).index_add_(0, local, torch.ones_like(local))
        if expert_tokens_num_flag:
            tally = _counts_as(expert_tokens_num_type, counts[:-1], first, max(expert_num, active))
    if drop_pad_mode:
        require(expert_capacity > 0, "drop_pad_mode=1 needs an expert_capacity")
        within = places - (counts.cumsum(0) - counts)[local]
        kept &= within < expert_capacity
        places, size = local * expert_capacity + within, active * expert_capacity

    def placed(values: Tensor) -> Tensor:
        stored = values.view(torch.uint8) if values.element_size() == 1 else values
        targets = torch.where(kept & (places < size), places, size)  # the rest go to a spare row
        return stored.new_zeros((size + 1, *values.shape[1:])).index_copy_(0, targets, stored)[:size].view(values.dtype)

    rows, scales = map(placed, _expanded(x, order // choices, local, quant_mode, scale, offset))
    if quant_mode == _STATIC:
        scales = scales.new_zeros(())
    if has_values(x) and not expert_tokens_num_flag:
        kernels.leaves_undefined(2, tally == 0)
    if has_values(x) and active_expert_range and not drop_pad_mode:
        for result, rank in ((0, 2), (3, scales.dim())) if scales.dim() else ((0, 2),):
            kernels.leaves_undefined(result, ~kept[:size].view(-1, *[1] * (rank - 1)))
    index = order if row_idx_type else torch.empty_like(order).index_copy_(0, order, torch.where(kept, places, -1))
    return rows.unflatten(0, (active, expert_capacity)) if drop_pad_mode else rows, index.int(), tally, scales


@operator(
    "npu_moe_init_routing_quant(Tensor x, Tensor expert_idx, *, Tensor? scale=None, Tensor? offset=None, "
    "int active_num=1024, int expert_capacity=0, int expert_num=256, int drop_pad_mode=0, "
    "int expert_tokens_num_mode=0, bool expert_tokens_before_capacity_flag=False, int quant_mode=1) "
    "-> (Tensor, Tensor, Tensor, Tensor, Tensor)"
)
def npu_moe_init_routing_quant(
    x: Tensor,
    expert_idx: Tensor,
    *,
    scale: Tensor | None,
    offset: Tensor | None,
    active_num: int,
    expert_capacity: int,
    expert_num: int,
    drop_pad_mode: int,
    expert_tokens_num_mode: int,
    expert_tokens_before_capacity_flag: bool,
    quant_mode: int,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """The int8 modes of `moe_init_routing_v2`. It counts in int32, and the fourth result is before the capacity."""
    given = DEFAULTS[npu_moe_init_routing_v2] | locals()
    require(quant_mode in (_STATIC, _DYNAMIC), "quant_mode must be 0 or 1, but is {}", quant_mode)
    require(expert_tokens_num_mode in (0, 1, 2), "expert_tokens_num_mode must be 0, 1 or 2")
    del given["expert_tokens_num_mode"], given["expert_tokens_before_capacity_flag"]
    given |= {"expert_tokens_num_flag": expert_num > 0, "expert_tokens_num_type": 1}
    rows, index, counts, scales = npu_moe_init_routing_v2(**given)
    return rows, index, (counts.cumsum(0) if expert_tokens_num_mode == 1 else counts).int(), counts.int(), scales


@operator(
    "npu_moe_re_routing(Tensor tokens, Tensor expert_token_num_per_rank, *, Tensor? per_token_scales=None, "
    "int expert_token_num_type=1, int idx_type=0, int? tokens_dtype=None) -> (Tensor, Tensor, Tensor, Tensor)"
)
def npu_moe_re_routing(
    tokens: Tensor,
    expert_token_num_per_rank: Tensor,
    *,
    per_token_scales: Tensor | None,
    expert_token_num_type: int,
    idx_type: int,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Rows that an all-to-all left in the order of the ranks, sorted by expert with their scales, and counted."""
    unbuilt(expert_token_num_type=expert_token_num_type not in (0, 1), idx_type=idx_type not in (0, 1))
    table, count = expert_token_num_per_rank, tokens.shape[0]
    require(tokens.dim() == table.dim() == 2, "tokens {} and their counts {} must be 2-D", tokens.shape, table.shape)
    if has_values(table):
        require(table.sum() == count, "the counts must add up to the {} tokens", count)
    cells = torch.searchsorted(table.flatten().cumsum(0), torch.arange(count, device=table.device), right=True)
    order = (cells % table.shape[1]).argsort(stable=True)
    scales = tokens.new_zeros(count, dtype=torch.float32) if per_token_scales is None else per_token_scales
    counts = _counts_as(expert_token_num_type, table.sum(0), 0, 0).to(table.dtype)
    return _picked(tokens, order), _picked(scales, order), (order.argsort() if idx_type else order).int(), counts

"""Choosing each token's experts."""

from typing import Any

import torch
from torch import Tensor

from foothill._ops.npu.moe_permute import check_indices
from foothill._ops.npu.namespace import gradient_of, operator, ops
from foothill._ops.registry import Gradients, require, unbuilt

_SOFTMAX, _SIGMOID = 0, 1


def _top(scores: Tensor, k: int, finished: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Of equal scores the first wins. A finished token gets an expert past the last."""
    require(
        scores.dim() in (2, 3) and 0 <= k <= scores.shape[-1], "cannot take the top {} of shape {}", k, scores.shape
    )
    values, experts = (each[..., :k].contiguous() for each in scores.sort(descending=True, stable=True))
    if finished is not None:
        require(finished.shape == scores.shape[:-1], "finished {} does not match x {}", finished.shape, scores.shape)
        experts = experts.masked_fill(finished[..., None], scores.shape[-1])
    return values, experts


@operator("npu_moe_gating_top_k_softmax(Tensor x, Tensor? finished=None, int k=1) -> (Tensor, Tensor, Tensor)")
def npu_moe_gating_top_k_softmax(x: Tensor, finished: Tensor | None, k: int) -> tuple[Tensor, Tensor, Tensor]:
    """The k largest of a softmax, their experts, and the row numbers that `moe_init_routing` takes."""
    weights, experts = _top(x.float().softmax(-1), k, finished)
    tokens = x.flatten(0, -2).shape[0]
    rows = torch.arange(k * tokens, dtype=torch.int32, device=x.device).view(k, tokens).T.reshape(experts.shape)
    return weights.to(x.dtype), experts.int(), rows.contiguous()


@operator(
    "npu_moe_gating_top_k_softmax_v2(Tensor x, *, int k=1, Tensor? finished=None, int? renorm=0, "
    "bool? output_softmax=False) -> (Tensor, Tensor, Tensor)"
)
def npu_moe_gating_top_k_softmax_v2(
    x: Tensor, *, k: int, finished: Tensor | None, renorm: int | None, output_softmax: bool | None
) -> tuple[Tensor, Tensor, Tensor]:
    """The k largest of a softmax or, with `renorm=1`, the softmax of the k largest."""
    require(renorm in (None, 0, 1), "renorm must be 0 or 1, but is {}", renorm)
    scores = x.float() if renorm else x.float().softmax(-1)
    weights, experts = _top(scores, k, finished)
    whole = scores if output_softmax and not renorm else scores.new_empty(0)
    return (weights.softmax(-1) if renorm else weights).to(x.dtype), experts.int(), whole


def _in_best_groups(scores: Tensor, groups: int, kept: int, by_two: bool) -> Tensor:
    grouped = scores.reshape(scores.shape[0], groups, scores.shape[1] // groups)
    best = _top(grouped.topk(2).values.sum(2) if by_two else grouped.amax(2), kept)[1]
    is_dropped = scores.new_ones(grouped.shape[:2], dtype=torch.bool).scatter_(1, best, False)
    return grouped.masked_fill(is_dropped[..., None], -torch.inf).flatten(1)


@operator(
    "npu_moe_gating_top_k(Tensor x, int k, *, Tensor? bias=None, Tensor? input_ids=None, Tensor? tid2eid=None, "
    "int k_group=1, int group_count=1, int group_select_mode=0, int renorm=0, int norm_type=0, bool out_flag=False, "
    "float routed_scaling_factor=1.0, float eps=1e-20) -> (Tensor, Tensor, Tensor)"
)
def npu_moe_gating_top_k(
    x: Tensor,
    k: int,
    *,
    bias: Tensor | None,
    input_ids: Tensor | None,
    tid2eid: Tensor | None,
    k_group: int,
    group_count: int,
    group_select_mode: int,
    renorm: int,
    norm_type: int,
    out_flag: bool,
    routed_scaling_factor: float,
    eps: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """Scores by softmax or sigmoid, and picks k experts from the best groups, with a bias, or from a table."""
    unbuilt(norm_type=norm_type not in (_SOFTMAX, _SIGMOID), group_select_mode=group_select_mode not in (0, 1))
    require(x.dim() == 2, "x must be 2-D, but has shape {}", x.shape)
    require(bias is None or bias.shape == x.shape[1:], "bias must have one value for each of {} experts", x.shape[1])
    require((input_ids is None) == (tid2eid is None), "input_ids and tid2eid go together")
    scores = x.float().sigmoid().contiguous() if norm_type == _SIGMOID else x.float().softmax(1)
    if input_ids is not None and tid2eid is not None:
        is_sound = input_ids.shape == x.shape[:1] and tid2eid.shape[1:] == (k,)
        require(is_sound, "input_ids {} and tid2eid {} must be [T] and [V, k]", input_ids.shape, tid2eid.shape)
        check_indices(input_ids, "input_ids", 0, tid2eid.shape[0])
        experts = tid2eid[input_ids].long()
    else:
        is_sound = 0 < k_group <= group_count and x.shape[1] % group_count == 0
        require(is_sound, "cannot keep {} of {} groups of {} experts", k_group, group_count, x.shape[1])
        require(k <= x.shape[1] // group_count * k_group, "{} groups have fewer than {} experts", k_group, k)
        ranked = scores if bias is None else scores + bias
        if k_group < group_count:
            ranked = _in_best_groups(ranked, group_count, k_group, group_select_mode == 1)
        experts = _top(ranked, k)[1]
    weights = scores.gather(1, experts)
    if renorm or norm_type == _SIGMOID:
        weights /= weights.sum(1, keepdim=True) + eps
    return (weights * routed_scaling_factor).to(x.dtype), experts.int(), scores


@operator(
    "npu_moe_gating_top_k_backward(Tensor x_norm, Tensor grad_y, Tensor expertIdx, *, int renorm=0, int norm_type=0, "
    "float routed_scaling_factor=1.0, float eps=1e-20) -> Tensor"
)
def npu_moe_gating_top_k_backward(
    x_norm: Tensor,
    grad_y: Tensor,
    expertIdx: Tensor,
    *,
    renorm: int,
    norm_type: int,
    routed_scaling_factor: float,
    eps: float,
) -> Tensor:
    """The gradient of the logits, from the scores."""
    unbuilt(norm_type=norm_type not in (_SOFTMAX, _SIGMOID))
    experts, upstream = expertIdx.long(), grad_y.float() * routed_scaling_factor
    if renorm or norm_type == _SIGMOID:
        weights = x_norm.gather(1, experts)
        total = weights.sum(1, keepdim=True) + eps
        upstream = (upstream - (upstream * weights).sum(1, keepdim=True) / total) / total
    scaled = x_norm.new_zeros(x_norm.shape).scatter_add_(1, experts, upstream) * x_norm
    return (scaled - x_norm * (scaled if norm_type == _SIGMOID else scaled.sum(1, keepdim=True))).to(grad_y.dtype)


@gradient_of(npu_moe_gating_top_k)
def _(call: Any, upstream: Tensor) -> Gradients:
    options = {name: getattr(call, name) for name in ("renorm", "norm_type", "routed_scaling_factor", "eps")}
    return {"x": ops.npu_moe_gating_top_k_backward(call.results[2], upstream, call.results[1], **options)}

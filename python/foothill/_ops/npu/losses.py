from typing import Any

import torch
from torch import Tensor

from foothill._ops.npu.namespace import gradient_of, operator, ops
from foothill._ops.registry import Gradients, has_values, require

_OPTIONS = (
    "str reduction='mean', int ignore_index=-100, float label_smoothing=0.0, float lse_square_scale_for_zloss=0.0"
)


def _shares(
    logits: Tensor, target: Tensor, weight: Tensor | None, reduction: str, ignore_index: int
) -> tuple[Tensor, Tensor, Tensor]:
    """A column of labels, the classes' weights, and a column of each row's factor in the reduction."""
    is_sound = logits.dim() == 2 and target.shape == logits.shape[:1]
    require(is_sound, "input {} and target {} must be [N, C] and [N]", logits.shape, target.shape)
    require(weight is None or weight.shape == logits.shape[1:], "weight must have {} elements", logits.shape[1])
    require(reduction in ("mean", "sum", "none"), "reduction must be mean, sum or none, but is {!r}", reduction)
    counts = (target != ignore_index)[:, None]
    labels = target[:, None].long() * counts
    if has_values(target):
        require(((labels >= 0) & (labels < logits.shape[1])).all(), "target must lie in [0, {})", logits.shape[1])
    weight = logits.new_ones(logits.shape[1], dtype=torch.float32) if weight is None else weight.float()
    return labels, weight, counts / (weight[labels] * counts).sum() if reduction == "mean" else counts.float()


@operator(
    f"npu_cross_entropy_loss(Tensor input, Tensor target, Tensor? weight=None, {_OPTIONS}, bool return_zloss=False) "
    "-> (Tensor, Tensor, Tensor, Tensor)"
)
def npu_cross_entropy_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: str,
    ignore_index: int,
    label_smoothing: float,
    return_zloss: bool,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The loss and the log-softmax, with weights, an ignored label and smoothing. The z-loss is not built."""
    labels, weight, factors = _shares(input, target, weight, reduction, ignore_index)
    log_prob = input.log_softmax(1, torch.float32)
    losses = log_prob.gather(1, labels) * weight[labels] * (label_smoothing - 1)
    if label_smoothing:
        losses -= (log_prob * weight).mean(1, keepdim=True) * label_smoothing
    losses = torch.where(factors == 0, 0, losses * factors)  # an ignored row may have -inf at label 0
    loss = (losses.flatten() if reduction == "none" else losses.sum(0)).to(input.dtype)
    log_sums = input.amax(1) - log_prob.amax(1)
    return loss, log_prob.to(input.dtype), torch.zeros_like(loss), log_sums.to(input.dtype)


@operator(
    "npu_cross_entropy_loss_backward(Tensor grad_loss, Tensor log_prob, Tensor target, Tensor? weight=None, "
    f"Tensor? grad_zloss=None, Tensor? lse_for_zloss=None, {_OPTIONS}) -> Tensor"
)
def npu_cross_entropy_loss_backward(
    grad_loss: Tensor,
    log_prob: Tensor,
    target: Tensor,
    weight: Tensor | None,
    grad_zloss: Tensor | None,
    lse_for_zloss: Tensor | None,
    reduction: str,
    ignore_index: int,
    label_smoothing: float,
) -> Tensor:
    """The gradient of the logits, from the log-softmax."""
    labels, weight, factors = _shares(log_prob, target, weight, reduction, ignore_index)
    hard, soft = weight[labels] * (1 - label_smoothing), weight * (label_smoothing / log_prob.shape[1])
    gradient = log_prob.float().exp().mul_(hard + soft.sum()).sub_(soft).scatter_add_(1, labels, -hard)
    return gradient.mul_(factors * grad_loss.reshape(-1, 1)).to(log_prob.dtype)


@gradient_of(npu_cross_entropy_loss)
def _(call: Any, upstream: Tensor) -> Gradients:
    options = {name: getattr(call, name) for name in ("weight", "reduction", "ignore_index", "label_smoothing")}
    return {"input": ops.npu_cross_entropy_loss_backward(upstream, call.results[1], call.target, **options)}

from typing import Any

import torch
from torch import Tensor

from foothill._ops.npu.namespace import gradient_of, operator, ops
from foothill._ops.registry import Gradients

_HIDDEN_SCORE = -10000.0  # so a row that is hidden in full comes out uniform


def _hidden(x: Tensor, mask: Tensor, fixed_triu_mask: bool) -> Tensor:
    return (x.new_ones(x.shape[-2:], dtype=torch.bool).triu(1) if fixed_triu_mask else mask.bool()).expand_as(x)


@operator("npu_scaled_masked_softmax(Tensor x, Tensor mask, Scalar scale=1, bool fixed_triu_mask=False) -> Tensor")
def npu_scaled_masked_softmax(x: Tensor, mask: Tensor, scale: float, fixed_triu_mask: bool) -> Tensor:
    """The softmax of x * scale, with -10000 where the mask is true, or above the diagonal with `fixed_triu_mask`."""
    return (x.float() * scale).masked_fill(_hidden(x, mask, fixed_triu_mask), _HIDDEN_SCORE).softmax(-1).to(x.dtype)


@operator(
    "npu_scaled_masked_softmax_backward(Tensor y_grad, Tensor y, Tensor mask, Scalar scale, bool fixed_triu_mask) "
    "-> Tensor"
)
def npu_scaled_masked_softmax_backward(
    y_grad: Tensor, y: Tensor, mask: Tensor, scale: float, fixed_triu_mask: bool
) -> Tensor:
    """The gradient of `npu_scaled_masked_softmax`."""
    to_scores = torch._softmax_backward_data(y_grad.float(), y.float(), -1, torch.float32)
    return (to_scores * scale).masked_fill(_hidden(y, mask, fixed_triu_mask), 0).to(y_grad.dtype)


@gradient_of(npu_scaled_masked_softmax)
def _(call: Any, upstream: Tensor) -> Gradients:
    options = call.mask, call.scale, call.fixed_triu_mask
    return {"x": ops.npu_scaled_masked_softmax_backward(upstream, call.results[0], *options)}

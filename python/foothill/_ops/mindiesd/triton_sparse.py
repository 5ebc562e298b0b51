"""Stands for the Triton kernel of sparse linear attention, whose key blocks may be too short for the others."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from foothill._device import backend
from foothill._ops import blocks, mx
from foothill._ops.emitted import mindiesd
from foothill._ops.mindiesd.common import require_alike
from foothill._ops.registry import Gradients, has_values


@mindiesd.operator(
    "triton_sparse_attention(Tensor query, Tensor key, Tensor value, Tensor marks, SymInt[] block_shape, float scale) "
    "-> Tensor"
)
def triton_sparse_attention(
    query: Tensor, key: Tensor, value: Tensor, marks: Tensor, block_shape: Sequence[int], scale: float
) -> Tensor:
    require_alike(query, key, value)
    output = query.new_empty(query.shape)
    if has_values(query):
        spans = [(0, query.shape[2])] * len(query), [(0, key.shape[2])] * len(query)
        known = marks if backend.is_known(marks) else None
        blocks.attend([query, key, value, output], spans, scale, False, known, block_shape)
    return output


@mindiesd.gradient_of(triton_sparse_attention)
def _backward(call: Any, upstream: Tensor) -> Gradients:
    """Through dense attention with a mask, and priced as that."""
    inputs = {name: getattr(call, name).detach().requires_grad_() for name in ("query", "key", "value")}
    mask = call.marks.bool()
    for dim, block, tensor in zip((2, 3), call.block_shape, (call.query, call.key), strict=True):
        mask = mx.spread(mask, dim, block, tensor.shape[2])
    with torch.enable_grad():
        output = functional.scaled_dot_product_attention(
            inputs["query"], inputs["key"], inputs["value"], mask, scale=call.scale
        )
    return dict(zip(inputs, torch.autograd.grad(output, list(inputs.values()), upstream), strict=True))

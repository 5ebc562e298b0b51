"""Operators that join the results of attention over parts of the keys."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from foothill._ops.attention import as_heads, listed, merged, packed_spans
from foothill._ops.forms import bundled
from foothill._ops.npu.namespace import operator
from foothill._ops.npu.training import stored_by_head
from foothill._ops.registry import has_values, require

_MOST_PARTS = 16


@operator("npu_attention_update(Tensor[] lse, Tensor[] local_out, int update_type) -> (Tensor, Tensor)")
def npu_attention_update(lse: Sequence[Tensor], local_out: Sequence[Tensor], update_type: int) -> tuple[Tensor, Tensor]:
    """Weighs partial outputs by their log-sum-exps, and gives the joint one."""
    require(
        0 < len(lse) == len(local_out) <= _MOST_PARTS,
        "there must be 1 to {} pairs, but lse has {} tensors and local_out {}",
        *(_MOST_PARTS, len(lse), len(local_out)),
    )
    require(update_type in (0, 1), "update_type must be 0 or 1, but is {}", update_type)
    require(
        lse[0].shape == local_out[0].shape[:-1], "lse {} does not fit local_out {}", lse[0].shape, local_out[0].shape
    )
    return merged(local_out, lse)


@bundled(
    operator,
    "npu_ring_attention_update(Tensor prev_attn_out, Tensor prev_softmax_max, Tensor prev_softmax_sum, "
    "Tensor cur_attn_out, Tensor cur_softmax_max, Tensor cur_softmax_sum, *, Tensor? actual_seq_qlen=None, "
    "str input_layout='SBH', str input_softmax_layout='') -> (Tensor, Tensor, Tensor)",
)
def npu_ring_attention_update(call: Any) -> tuple[Tensor, Tensor, Tensor]:
    """Joins two results of npu_fusion_attention, in SBH or TND."""
    layout, outputs = call.input_layout, (call.prev_attn_out, call.cur_attn_out)
    require(layout in ("SBH", "TND"), "input_layout must be 'SBH' or 'TND', but is {!r}", layout)
    require(call.input_softmax_layout in ("", "SBH", "TND"), "input_softmax_layout must be '', 'SBH' or 'TND'")
    require(layout == "SBH" or call.actual_seq_qlen is not None, "the layout TND needs actual_seq_qlen")
    require(
        outputs[0].shape == outputs[1].shape and outputs[0].dtype == outputs[1].dtype,
        "both outputs must have one shape and dtype",
    )
    maxima = torch.stack([call.prev_softmax_max, call.cur_softmax_max])
    row_max = maxima.amax(0)
    sums = torch.stack([call.prev_softmax_sum, call.cur_softmax_sum]) * (maxima - row_max).exp()
    row_sum = sums.sum(0)
    output = torch.zeros_like(outputs[0], dtype=torch.float32, memory_format=torch.contiguous_format)
    for part, weights in zip(outputs, (sums / row_sum)[..., 0], strict=True):
        if layout == "TND":
            if call.input_softmax_layout != "TND" and has_values(part):
                spans = packed_spans(listed(call.actual_seq_qlen[1:], len(part), are_totals=True), "actual_seq_qlen")
                weights = stored_by_head(weights, spans, undo=True)
            weights = weights.T[None]
        total, own = (as_heads(each, layout, weights.shape[1], "the output") for each in (output, part))
        total += own * weights[..., None]
    return output.to(outputs[0].dtype), row_max, row_sum

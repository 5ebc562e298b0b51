"""Attention: split by batch or by heads, and under PyTorch's context parallelism as a ring over the sequence."""

import functools
import math
import sys
from typing import Any

import torch
from torch.distributed.tensor import DTensor, Shard

from foothill._ops.npu.namespace import ops
from foothill._ops.sharding.axes import Splits, broadcast, handles, mesh_of, on_shards

_aten: Any = torch.ops.aten
_FORWARD = _aten._scaled_dot_product_fused_attention_overrideable
_BACKWARD = _aten._scaled_dot_product_fused_attention_overrideable_backward
_LAYOUTS = {"BNSD": "bhs.", "BSND": "bsh.", "BSH": "bsh", "SBH": "sbh", "TND": "sh."}
_RINGS = (
    "torch.distributed.tensor.experimental._context_parallel._attention",
    "torch.distributed.tensor.experimental._attention",
)


def _is_ring(query: Any, sequence_axis: int) -> bool:
    is_on = _aten._scaled_dot_product_flash_attention.default in DTensor._op_dispatcher._custom_op_handlers
    return is_on and isinstance(query, DTensor) and Shard(sequence_axis) in query.placements


def _in_a_ring(op: Any, group: Any, **call: Any) -> Any:
    if call["attn_bias"] is not None:
        raise NotImplementedError("foothill does not support attn_mask under context parallelism")
    rings: Any = next(
        module for name in _RINGS if hasattr(module := sys.modules.get(name), "_templated_ring_attention")
    )
    if op is _FORWARD.default:
        return rings._templated_ring_attention(group, 2, op, **call)
    return rings._templated_ring_attention_backward(group, 2, op, grad_out_name="grad_out", **call)


@handles(_FORWARD, _BACKWARD)
def _scaled_dot_product(op: Any, call: Any) -> Any:
    mesh, run = mesh_of(call), None
    if _is_ring(call.query, 2):
        run = functools.partial(_in_a_ring, op, mesh.get_group(call.query.placements.index(Shard(2))))
    axes = "bhs." if run else "bh.."
    bias = broadcast(call.attn_bias, "bh..")
    arguments = dict.fromkeys(("query", "key", "value", "grad_out", "out"), axes) | {
        "logsumexp": axes[:3],
        "attn_bias": bias,
    }
    results = [axes, axes[:3]] if op is _FORWARD.default else [axes, axes, axes, bias]
    return on_shards(op, call, Splits(arguments, results), run)


@handles(
    ops.npu_fusion_attention,
    ops.npu_fusion_attention_grad,
    ops.npu_fusion_attention_v3,
    ops.npu_fusion_attention_grad_v3,
)
def _fusion_attention(op: Any, call: Any) -> Any:
    layout = _LAYOUTS.get(call.input_layout.upper(), "." * call.query.dim())
    if _is_ring(call.query, layout.find("s")):
        raise NotImplementedError(
            f"foothill does not support {op} under context parallelism; scaled_dot_product_attention works"
        )
    axes = layout.replace("s", ".").replace("b", "." if call.prefix else "b")
    if getattr(call, "dropout_mask", None) is not None:
        axes = "." * len(axes)
    scores = "".join(letter if letter in axes else "." for letter in "bh..")
    rows = axes if call.input_layout.upper() == "TND" else scores
    arguments = dict.fromkeys(("query", "key", "value", "dy", "attention_in"), axes) | {
        "softmax_max": rows,
        "softmax_sum": rows,
    }
    # A bias of fewer axes is ALiBi's slopes: by head, or by batch and head.
    bias = broadcast(call.pse, scores if call.pse is None or call.pse.dim() > 2 else scores[:2])
    arguments |= {"pse": bias, "atten_mask": broadcast(call.atten_mask, scores), "sink": scores[1]}
    results = [axes, axes, axes, bias, scores[1]] if hasattr(call, "dy") else [axes, rows, rows]
    head_axis = max(0, layout.find("h"))
    key_heads = call.head_num * call.key.shape[head_axis] // call.query.shape[head_axis]
    return on_shards(op, call, Splits(arguments, results, {"h": math.gcd(call.head_num, key_heads)}, {"head_num": "h"}))

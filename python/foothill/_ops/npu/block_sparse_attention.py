"""npu_block_sparse_attention and its gradient."""

from typing import Any

import torch
from torch import Tensor

from foothill._ops import blocks
from foothill._ops.attention import UNLIMITED, Attention, as_heads, batch_spans, count_heads, spans_of
from foothill._ops.forms import bundled
from foothill._ops.npu.namespace import gradient_of, operator, ops
from foothill._ops.registry import Gradients, has_values, is_known, require

_OP = "npu_block_sparse_attention"
_KEY_ALIGNMENT = 128


def _arranged(call: Any) -> Attention:
    layout, shape = call.q_input_layout, list(call.block_shape or ())
    require(layout == call.kv_input_layout and layout in ("TND", "BNSD"), "both layouts must be 'TND', or both 'BNSD'")
    require(
        len(shape) >= 2 and min(shape) > 0 and shape[1] % _KEY_ALIGNMENT == 0,
        "block_shape must be [queries, a multiple of {} keys], but is {}",
        *(_KEY_ALIGNMENT, shape),
    )
    query = as_heads(call.query, layout, count_heads(call.query, layout, 1), "query")
    key, value = (as_heads(getattr(call, name), layout, call.num_key_value_heads, name) for name in ("key", "value"))
    attention = Attention(_OP, query, key, value, call.scale_value, None, 1, (UNLIMITED, UNLIMITED))
    if layout == "TND":
        require(call.actual_seq_lengths and call.actual_seq_lengths_kv, "the layout TND needs both lists of lengths")
        attention.queries, attention.keys = spans_of(call.actual_seq_lengths), spans_of(call.actual_seq_lengths_kv)
    elif has_values(query):
        attention.queries = batch_spans(call.actual_seq_lengths, len(query), query.shape[2], "actual_seq_lengths")
        attention.keys = batch_spans(call.actual_seq_lengths_kv, len(query), key.shape[2], "actual_seq_lengths_kv")
    return attention


@bundled(
    operator,
    "npu_block_sparse_attention(Tensor query, Tensor key, Tensor value, Tensor block_sparse_mask, int[] block_shape, "
    "*, str q_input_layout='TND', str kv_input_layout='TND', int num_key_value_heads=1, float scale_value=0.0, "
    "int inner_precise=1, SymInt[]? actual_seq_lengths=None, SymInt[]? actual_seq_lengths_kv=None, "
    "int? softmax_lse_flag=0) -> (Tensor, Tensor)",
)
def npu_block_sparse_attention(call: Any) -> tuple[Tensor, Tensor]:
    """Attention over the blocks of keys that a mask chooses for each block of queries, in TND or BNSD."""
    require(call.query.dtype != torch.bfloat16 or call.inner_precise == 0, "bfloat16 needs inner_precise=0")
    attention, layout, mask = _arranged(call), call.q_input_layout, call.block_sparse_mask
    output, row_max, row_sum = attention.empty_result(layout)
    if has_values(output):
        tensors = [attention.query, attention.key, attention.value, as_heads(output, layout, row_max.shape[1], "")]
        selection = mask != 0 if is_known(mask) else torch.ones(1, 1, 1, 1, dtype=torch.bool)
        spans = attention.queries, attention.keys
        row_max, row_sum = blocks.attend(tensors, spans, call.scale_value, False, selection, call.block_shape[:2])
    log_sum = row_max + row_sum.log()
    return output, (log_sum[0].T.contiguous() if layout == "TND" else log_sum)[..., None]


@bundled(
    operator,
    "npu_block_sparse_attention_backward(Tensor d_out, Tensor query, Tensor key, Tensor value, Tensor attention_out, "
    "Tensor softmax_lse, Tensor block_sparse_mask, SymInt[]? block_shape, SymInt[]? actual_seq_lengths, "
    "SymInt[]? actual_seq_lengths_kv, str q_input_layout, str kv_input_layout, int num_key_value_heads, "
    "float scale_value) -> (Tensor, Tensor, Tensor)",
)
def npu_block_sparse_attention_backward(call: Any) -> tuple[Tensor, ...]:
    """The gradients of the query, key and value. It is priced as if every block were chosen."""
    attention, layout = _arranged(call), call.q_input_layout
    found = tuple(each.new_zeros(each.shape) for each in (call.query, call.key, call.value))
    if has_values(call.query):
        rows, columns = (
            torch.arange(count) // size for count, size in zip(attention.longest(), call.block_shape, strict=False)
        )
        attention.mask = (call.block_sparse_mask == 0)[:, :, rows][..., columns]
        given = call.attention_out.contiguous(), call.softmax_lse, call.d_out, *found
        output, log_sum, *others = (as_heads(each, layout, count_heads(each, layout, 1), "d_out") for each in given)
        attention.run(output, log_sum[..., 0], log_sum[..., 0].isfinite().float(), *others)
    return found


@gradient_of(npu_block_sparse_attention)
def _(call: Any, upstream: Tensor) -> Gradients:
    tensors = upstream, call.query, call.key, call.value, *call.results, call.block_sparse_mask
    sizes = call.block_shape, call.actual_seq_lengths, call.actual_seq_lengths_kv
    options = call.q_input_layout, call.kv_input_layout, call.num_key_value_heads, call.scale_value
    found = ops.npu_block_sparse_attention_backward(*tensors, *sizes, *options)
    return dict(zip(("query", "key", "value"), found, strict=True))

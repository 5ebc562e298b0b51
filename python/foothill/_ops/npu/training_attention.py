"""npu_fusion_attention and its gradient."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from foothill._ops.attention import Attention, as_heads, batch_spans, count_heads, packed_spans
from foothill._ops.kernels import native
from foothill._ops.npu.namespace import gradient_of, operator, ops
from foothill._ops.registry import Gradients, has_values, require, unbuilt

_LAYOUTS = ("BSH", "SBH", "BSND", "BNSD", "TND")
_REPEATS = 8  # the device pads each softmax statistic to 32 bytes


def _arrange(
    tensors: Sequence[Tensor], heads: int, layout: str, scale: float, pse: Tensor | None, *masking: Any
) -> Attention:
    require(layout in _LAYOUTS, "input_layout must be one of {}, but is {!r}", _LAYOUTS, layout)
    unbuilt(pse=pse is not None and layout == "TND")
    query = as_heads(tensors[0], layout, heads, "query")
    key_heads = count_heads(tensors[1], layout, query.shape[3])
    key, value = as_heads(tensors[1], layout, key_heads, "key"), as_heads(tensors[2], layout, key_heads, "value")
    require(key.shape[0] == query.shape[0], "query and key have batches of {} and {}", query.shape[0], key.shape[0])
    attention = Attention("npu_fusion_attention", query, key, value, scale, *masking)
    attention.bias, attention.bias_scale, attention.mask_may_be_larger = pse, scale, layout == "TND"
    return attention


def _set_lengths(attention: Attention, layout: str, queries: Sequence[int] | None, keys: Sequence[int] | None) -> None:
    if layout == "TND":
        attention.queries = packed_spans(queries, "actual_seq_qlen")
        attention.keys = packed_spans(keys, "actual_seq_kvlen")
    else:
        unbuilt(actual_seq_qlen=queries, actual_seq_kvlen=keys)
        batch, _, rows, _ = attention.query.shape
        attention.queries = batch_spans(None, batch, rows, "")
        attention.keys = batch_spans(None, batch, attention.key.shape[2], "")


def _set_dropout(attention: Attention, keep_prob: float, seed: int) -> int:
    """Returns the length of the mask."""
    if keep_prob == 1:
        return 0
    longest = (max((rows for _, rows in spans), default=0) for spans in (attention.queries, attention.keys))
    kept = attention.query.new_empty((len(attention.queries), attention.query.shape[1], *longest), dtype=torch.bool)
    attention.kept = kept.bernoulli_(keep_prob, generator=torch.Generator().manual_seed(seed))
    attention.kept_scale = 1 / keep_prob
    return kept.numel()


@operator(
    "npu_fusion_attention(Tensor query, Tensor key, Tensor value, int head_num, str input_layout, Tensor? pse=None, "
    "Tensor? padding_mask=None, Tensor? atten_mask=None, float scale=1.0, float keep_prob=1.0, "
    "int pre_tockens=2147483647, int next_tockens=2147483647, "
    "int inner_precise=0, SymInt[]? prefix=None, SymInt[]? actual_seq_qlen=None, SymInt[]? actual_seq_kvlen=None, "
    "int sparse_mode=0, bool gen_mask_parallel=True, bool sync=False, str softmax_layout='', "
    "Tensor? sink=None) -> (Tensor, Tensor, Tensor, Tensor, int, int, int)"
)
def npu_fusion_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    head_num: int,
    input_layout: str,
    pse: Tensor | None,
    padding_mask: Tensor | None,
    atten_mask: Tensor | None,
    scale: float,
    keep_prob: float,
    pre_tockens: int,
    next_tockens: int,
    inner_precise: int,
    prefix: Sequence[int] | None,
    actual_seq_qlen: Sequence[int] | None,
    actual_seq_kvlen: Sequence[int] | None,
    sparse_mode: int,
    gen_mask_parallel: bool,
    sync: bool,
    softmax_layout: str,
    sink: Tensor | None,
) -> tuple[Tensor, Tensor, Tensor, Tensor, int, int, int]:
    unbuilt(
        padding_mask=padding_mask is not None,
        prefix=prefix,
        sink=sink is not None,
        softmax_layout=softmax_layout not in ("", "TND"),
    )
    require(0 < keep_prob <= 1, "keep_prob must be in (0, 1], but is {}", keep_prob)
    layout = input_layout.upper()
    attention = _arrange(
        (query, key, value), head_num, layout, scale, pse, atten_mask, sparse_mode, (pre_tockens, next_tockens)
    )
    seed = mask_length = 0
    if has_values(query):
        seed = native.draw_seed() % 2**63 if keep_prob < 1 else 0
        _set_lengths(attention, layout, actual_seq_qlen, actual_seq_kvlen)
        mask_length = _set_dropout(attention, keep_prob, seed)
        output, *statistics = attention.forward(layout)
    else:
        output, *statistics = attention.empty_result(layout)
    row_max, row_sum = (
        torch.stack([each[0].T if layout == "TND" else each] * _REPEATS, -1).contiguous() for each in statistics
    )
    # The vendor's fourth result is unused. Here it carries the seed, which a graph would freeze as an integer.
    carrier = query.new_full((int(keep_prob < 1),), seed, dtype=torch.int64)
    return output, row_max, row_sum, carrier, seed, 0, mask_length


@operator(
    "npu_fusion_attention_grad(Tensor query, Tensor key, Tensor value, Tensor dy, int head_num, str input_layout, *, "
    "Tensor? pse=None, Tensor? atten_mask=None, Tensor? softmax_max=None, Tensor? softmax_sum=None, "
    "Tensor? softmax_in=None, Tensor? attention_in=None, float scale_value=1.0, float keep_prob=1.0, "
    "int pre_tockens=2147483647, int next_tockens=2147483647, int inner_precise=0, int seed=0, int offset=0, "
    "int numels=0, SymInt[]? actual_seq_qlen=None, SymInt[]? actual_seq_kvlen=None, int sparse_mode=0, "
    "bool gen_mask_parallel=True, bool sync=False, Tensor? padding_mask=None, SymInt[]? prefix=None, "
    "Tensor? sink=None) -> (Tensor, Tensor, Tensor, Tensor)"
)
def npu_fusion_attention_grad(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dy: Tensor,
    head_num: int,
    input_layout: str,
    *,
    pse: Tensor | None,
    atten_mask: Tensor | None,
    softmax_max: Tensor | None,
    softmax_sum: Tensor | None,
    softmax_in: Tensor | None,
    attention_in: Tensor | None,
    scale_value: float,
    keep_prob: float,
    pre_tockens: int,
    next_tockens: int,
    inner_precise: int,
    seed: int,
    offset: int,
    numels: int,
    actual_seq_qlen: Sequence[int] | None,
    actual_seq_kvlen: Sequence[int] | None,
    sparse_mode: int,
    gen_mask_parallel: bool,
    sync: bool,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    if softmax_max is None or softmax_sum is None or attention_in is None:
        raise RuntimeError("softmax_max, softmax_sum and attention_in must be those of the forward call")
    layout = input_layout.upper()
    attention = _arrange(
        (query, key, value), head_num, layout, scale_value, pse, atten_mask, sparse_mode, (pre_tockens, next_tockens)
    )
    to_query, to_key, to_value = (tensor.new_zeros(tensor.shape) for tensor in (query, key, value))
    to_pse = query.new_empty(0) if pse is None else pse.new_zeros(pse.shape)
    if has_values(query):
        _set_lengths(attention, layout, actual_seq_qlen, actual_seq_kvlen)
        _set_dropout(attention, keep_prob, int(softmax_in) if softmax_in is not None and softmax_in.numel() else seed)
        row_max, row_sum = (
            each[..., 0].T[None] if layout == "TND" else each[..., 0] for each in (softmax_max, softmax_sum)
        )
        output, upstream, queries = (
            as_heads(each, layout, head_num, "dy") for each in (attention_in.contiguous(), dy, to_query)
        )
        keys, values = (as_heads(each, layout, attention.key.shape[1], "key") for each in (to_key, to_value))
        scores = [] if pse is None else [row_max.new_zeros((*row_max.shape, attention.key.shape[2]))]
        attention.run(output, row_max, row_sum, upstream, queries, keys, values, *scores)
        if scores:
            target = attention.per_sequence(to_pse)
            target.copy_(scores[0].sum_to_size(target.shape) * scale_value)
    return to_query, to_key, to_value, to_pse


@gradient_of(npu_fusion_attention)
def _(call: Any, upstream: Tensor) -> Gradients:
    shared = "pse atten_mask keep_prob pre_tockens next_tockens actual_seq_qlen actual_seq_kvlen sparse_mode"
    saved = dict(zip(("attention_in", "softmax_max", "softmax_sum", "softmax_in"), call.results, strict=False))
    options = {name: getattr(call, name) for name in shared.split()}
    inputs = call.query, call.key, call.value, upstream, call.head_num, call.input_layout
    found = ops.npu_fusion_attention_grad(*inputs, scale_value=call.scale, **saved, **options)
    return dict(zip(("query", "key", "value", "pse"), found, strict=True))

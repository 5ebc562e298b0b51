"""What the forms of inference attention compute. A call has the arguments of npu_fused_infer_attention_score."""

from typing import Any

import torch
from torch import Tensor

from foothill._ops.attention import PATTERN, Attention, Span, as_heads, batch_spans, empty_in, packed_spans
from foothill._ops.npu.quantization import saturate, unpack_int4, unpack_scale
from foothill._ops.registry import has_values, require, unbuilt
from foothill._ops.stored_keys import Pages, dequantised, from_nz

_INPUT_LAYOUTS = ("BSH", "BSND", "BNSD", "NSD", "TND", "NTD")
_OUTPUT_LAYOUTS = (*_INPUT_LAYOUTS, "NBSD")
_LARGEST_HEAD = 512
_TOGETHER = (
    ("query_rope", "key_rope"),
    ("key_shared_prefix", "value_shared_prefix"),
    ("key_antiquant_scale", "value_antiquant_scale"),
    ("dequant_scale1", "quant_scale1", "dequant_scale2"),
)


def _layouts(call: Any) -> tuple[str, str]:
    given, _, wanted = call.input_layout.upper().partition("_")
    wanted = wanted or given
    unbuilt(
        input_layout=given not in _INPUT_LAYOUTS or wanted not in _OUTPUT_LAYOUTS or ("T" in given) != ("T" in wanted)
    )
    return given, wanted


def _stored(call: Any, name: str) -> Tensor:
    """A view as [batch or blocks, heads, rows, ...]."""
    tensor, heads = getattr(call, name), call.num_key_value_heads or call.num_heads
    if call.block_table is None:
        return as_heads(tensor, _layouts(call)[0], heads, name)
    if tensor.dim() == 5:
        return from_nz(tensor, heads)
    return as_heads(tensor, "BSH" if tensor.dim() == 3 else "BNSD", heads, name)


def _is_quantised(tensor: Tensor) -> bool:
    return tensor.element_size() == 1 or not tensor.is_floating_point()


def _dtype(call: Any) -> torch.dtype:
    """Of the output, before it is quantised."""
    if call.query.element_size() == 1:
        return torch.float16 if call.query_rope is None else call.query_rope.dtype
    dtype: torch.dtype = call.query.dtype
    return dtype


def _as_returned(call: Any, log_sum: Tensor) -> Tensor:
    return (log_sum[0].T.contiguous() if "T" in _layouts(call)[0] else log_sum)[..., None]


def empty_results(call: Any) -> tuple[Tensor, Tensor]:
    """Unwritten tensors with the shapes of the attention's results."""
    layout, output_layout = _layouts(call)
    query, value = as_heads(call.query, layout, call.num_heads, "query"), _stored(call, "value")
    size = value.shape[3] * (value.shape[4] if value.dim() == 5 else 1) * (8 if value.dtype == torch.int32 else 1)
    output = empty_in(output_layout, query, size, _dtype(call) if call.quant_scale2 is None else torch.int8)
    log_sum = query.new_empty(query.shape[:3] if call.softmax_lse_flag else 0, dtype=torch.float32)
    return output, _as_returned(call, log_sum) if call.softmax_lse_flag else log_sum


def _padded_spans(lengths: list[int] | None, count: int, full: int, padding: Tensor | None, name: str) -> list[Span]:
    """With a padding, every sequence ends that far before the last row."""
    spans = batch_spans(lengths, count, full, name)
    if padding is None or not lengths:
        return spans
    end = full - max(int(padding), 0)
    return [(end - rows, rows) for _, rows in spans]


def _spans(call: Any, query: Tensor, key: Tensor) -> tuple[list[Span], list[Span]]:
    (batch, _, rows, _), stored, name = query.shape, key.shape[2], "actual_seq_lengths"
    is_packed = "T" in _layouts(call)[0]
    if is_packed:
        queries = packed_spans(call.actual_seq_lengths, name)
    else:
        queries = _padded_spans(
            call.actual_seq_lengths if rows > 1 else None, batch, rows, call.query_padding_size, name
        )
    if is_packed and call.block_table is None:
        return queries, packed_spans(call.actual_seq_lengths_kv, f"{name}_kv")
    return queries, _padded_spans(call.actual_seq_lengths_kv, len(queries), stored, call.kv_padding_size, f"{name}_kv")


def _with_prefix(call: Any, name: str, tensor: Tensor) -> Tensor:
    if call.key_shared_prefix is None:
        return tensor
    prefix = _stored(call, f"{name}_shared_prefix")[:, :, : (call.actual_shared_prefix_len or [None])[0]]
    return torch.cat([prefix.expand(tensor.shape[0], -1, -1, -1), tensor], 2)


def _widened(call: Any, name: str, stored: Tensor, pages: Pages | None) -> Tensor:
    """A quantised key or value in fp32. Its own scale comes before the one that both share."""
    scale, offset, mode = (getattr(call, f"{name}_antiquant_{part}") for part in ("scale", "offset", "mode"))
    if call.dequant_scale1 is not None:  # the scales of two integer products, and of the weights between them
        first, second = unpack_scale(call.dequant_scale1)[0], unpack_scale(call.dequant_scale2)[0]
        scale = first if name == "key" else call.quant_scale1 * second
    elif scale is None:
        shared = call.antiquant_scale
        require(shared is not None and shared.shape[0] == 2, "a {} of {} needs its scale", name, stored.dtype)
        side = int(name == "value")
        scale, mode = shared[side], call.antiquant_mode
        offset = None if call.antiquant_offset is None else call.antiquant_offset[side]
    return dequantised(unpack_int4(stored), scale, offset, mode, pages, f"the {name}'s scale")


def _masking(call: Any, rows: int) -> tuple[Tensor | None, int, tuple[int, int]]:
    mask, mode = call.atten_mask, call.sparse_mode
    is_plain = call.query_rope is None and call.learnable_sink is None
    if rows == 1 and "T" not in _layouts(call)[0] and is_plain and mask is not None:
        mask, mode = None if mode >= 2 and mask.shape[-2:] == PATTERN else mask, 0  # decoding heeds no sparse mode
    return mask, mode, (call.pre_tokens, call.next_tokens)


def _arranged(call: Any, query: Tensor, key: Tensor, value: Tensor) -> Attention:
    queries, keys = _spans(call, query, key)
    table, pages, is_quantised = call.block_table, None, _is_quantised(key)
    query_rope = key_rope = None
    if call.query_rope is not None:
        query_rope = as_heads(call.query_rope, _layouts(call)[0], call.num_heads, "query_rope")
        key_rope = _stored(call, "key_rope")
    if table is not None and (is_quantised or key.dim() == 5):
        pages, table = Pages.of(table, [rows for _, rows in keys], key), None
        key, value, key_rope = pages.read(key), pages.read(value), None if key_rope is None else pages.read(key_rope)
    own_rows = key.shape[2]
    key, value = _with_prefix(call, "key", key), _with_prefix(call, "value", value)
    keys = [(first, rows + key.shape[2] - own_rows) for first, rows in keys]
    if is_quantised:
        key, value, query = _widened(call, "key", key, pages), _widened(call, "value", value, pages), query.float()
        if query_rope is not None and key_rope is not None:
            query_rope, key_rope = query_rope.float(), key_rope.float()
    if call.dequant_scale_query is not None:
        layout = _layouts(call)[0].replace("H", "ND")
        factors = as_heads(call.dequant_scale_query[..., None], layout, call.num_heads, "dequant_scale_query")
        query = query * factors
        if query_rope is not None:  # it joins the integer product, so both scales multiply it too
            query_rope = query_rope * factors * call.key_antiquant_scale.reshape(-1, 1, 1)
    attention = Attention(call.op, query, key, value, call.scale, *_masking(call, query.shape[2]), queries, keys)
    attention.bias, attention.block_table, attention.sink = call.pse_shift, table, call.learnable_sink
    attention.query_rope, attention.key_rope, attention.largest_head = query_rope, key_rope, _LARGEST_HEAD
    return attention


def _check(call: Any, query: Tensor, key: Tensor) -> None:
    for names in _TOGETHER:
        require(len({vars(call)[name] is None for name in names}) == 1, "{} go together", " and ".join(names))
    has_scale = call.dequant_scale1 is not None or call.dequant_scale_query is not None
    require(has_scale == _is_quantised(query), "an 8-bit query, and no other, needs a scale to dequantise it")
    require(call.quant_offset2 is None or call.quant_scale2 is not None, "the output's offset needs its scale")
    if call.block_table is None:
        require(key.shape[0] == query.shape[0], "query and key have batches of {} and {}", query.shape[0], key.shape[0])
    else:
        rows = key.shape[2]
        require(call.block_size in (0, rows), "block_size is {}, but the cache has blocks of {}", call.block_size, rows)
        require(call.actual_seq_lengths_kv, "a paged cache needs actual_seq_lengths_kv")
    if not _is_quantised(key):
        for name in ("antiquant_scale", "key_antiquant_scale", "value_antiquant_scale"):
            require(vars(call)[name] is None, "{} is for a quantised key, but this one is {}", name, key.dtype)
    is_dense = call.block_table is None and "T" not in _layouts(call)[0]
    has_planes = call.pse_shift is not None or (call.atten_mask is not None and call.sparse_mode < 2)
    may_pad = is_dense and not has_planes and call.key_shared_prefix is None
    unbuilt(
        sparse_mode=call.sparse_mode not in range(5),
        dequant_scale_query=call.dequant_scale_query is not None and call.key_antiquant_mode != 0,
        key=key.dtype == torch.uint8,
        key_shared_prefix=call.key_shared_prefix is not None and not is_dense,
        query_padding_size=call.query_padding_size is not None and not may_pad,
        kv_padding_size=call.kv_padding_size is not None and not may_pad,
    )


def attend(call: Any) -> tuple[Tensor, Tensor]:
    layout, output_layout = _layouts(call)
    query, key = as_heads(call.query, layout, call.num_heads, "query"), _stored(call, "key")
    _check(call, query, key)
    if not has_values(query):
        return empty_results(call)
    attention = _arranged(call, query, key, _stored(call, "value"))
    output, row_max, row_sum = attention.forward(
        output_layout, _dtype(call) if call.quant_scale2 is None else torch.float32
    )
    if call.quant_scale2 is not None:
        by_head = as_heads(output, output_layout, call.num_heads, "the output")
        shape = (1,) if call.quant_scale2.numel() == 1 else (call.num_heads, 1, by_head.shape[3])
        by_head *= call.quant_scale2.reshape(shape)
        if call.quant_offset2 is not None:
            by_head += call.quant_offset2.reshape(shape)
        output = saturate(output, torch.int8)
    return output, _as_returned(
        call, attention.log_sum(row_max, row_sum)
    ) if call.softmax_lse_flag else row_max.new_empty(0)

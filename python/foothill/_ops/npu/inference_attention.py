"""npu_fused_infer_attention_score, and its two older forms."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from foothill._ops.attention import UNLIMITED, Attention, as_heads, batch_spans, packed_spans
from foothill._ops.npu.namespace import operator
from foothill._ops.registry import has_values, require, unbuilt

_INPUT_LAYOUTS = ("BSH", "BSND", "BNSD", "TND", "NTD")
_OUTPUT_LAYOUTS = (*_INPUT_LAYOUTS, "NBSD")


def _optional_tensors(names: str) -> str:
    return ", ".join(f"Tensor? {name}=None" for name in names.split())


_QUANTISED = "quant_scale1 quant_scale2 quant_offset2"
_CACHE = "dequant_scale1 dequant_scale2 antiquant_scale antiquant_offset kv_padding_size"


@operator(
    unbuilt_keywords=_optional_tensors(
        f"{_QUANTISED} {_CACHE} key_antiquant_scale key_antiquant_offset value_antiquant_scale value_antiquant_offset "
        "query_padding_size key_shared_prefix value_shared_prefix key_rope_antiquant_scale"
    )
    + ", SymInt[]? actual_shared_prefix_len=None, int antiquant_mode=0, int key_antiquant_mode=0"
    + ", int value_antiquant_mode=0"
)
def npu_fused_infer_attention_score(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    pse_shift: Tensor | None = None,
    atten_mask: Tensor | None = None,
    actual_seq_lengths: Sequence[int] | None = None,
    actual_seq_lengths_kv: Sequence[int] | None = None,
    block_table: Tensor | None = None,
    query_rope: Tensor | None = None,
    key_rope: Tensor | None = None,
    num_heads: int = 1,
    scale: float = 1.0,
    pre_tokens: int = UNLIMITED,
    next_tokens: int = UNLIMITED,
    input_layout: str = "BSH",
    num_key_value_heads: int = 0,
    sparse_mode: int = 0,
    inner_precise: int = 0,
    block_size: int = 0,
    softmax_lse_flag: bool = False,
) -> tuple[Tensor, Tensor]:
    layout, _, output_layout = input_layout.upper().partition("_")
    output_layout = output_layout or layout
    packed = "T" in layout
    unbuilt(
        input_layout=layout not in _INPUT_LAYOUTS
        or output_layout not in _OUTPUT_LAYOUTS
        or packed != ("T" in output_layout)
    )
    unbuilt(key=block_table is not None and key.dim() == 5)  # the NZ format
    key_heads = num_key_value_heads or num_heads

    def cached(tensor: Tensor, name: str) -> Tensor:
        return as_heads(
            tensor, layout if block_table is None else "BSH" if tensor.dim() == 3 else "BNSD", key_heads, name
        )

    views = as_heads(query, layout, num_heads, "query"), cached(key, "key"), cached(value, "value")
    attention = Attention(
        "npu_fused_infer_attention_score", *views, scale, atten_mask, sparse_mode, (pre_tokens, next_tokens)
    )
    attention.bias, attention.block_table = pse_shift, block_table
    attention.query_rope = None if query_rope is None else as_heads(query_rope, layout, num_heads, "query_rope")
    attention.key_rope = None if key_rope is None else cached(key_rope, "key_rope")
    batch, _, rows, _ = attention.query.shape
    stored = attention.key.shape[2]
    if block_table is None:
        require(
            attention.key.shape[0] == batch, "query and key have batches of {} and {}", batch, attention.key.shape[0]
        )
    else:
        require(block_size in (0, stored), "block_size is {}, but the cache has blocks of {}", block_size, stored)
        require(actual_seq_lengths_kv, "a paged cache needs actual_seq_lengths_kv")

    if has_values(query):
        name = "actual_seq_lengths"
        attention.queries = (
            packed_spans(actual_seq_lengths, name)
            if packed
            else batch_spans(actual_seq_lengths if rows > 1 else None, batch, rows, name)
        )
        if packed and block_table is None:
            attention.keys = packed_spans(actual_seq_lengths_kv, f"{name}_kv")
        else:
            attention.keys = batch_spans(actual_seq_lengths_kv, len(attention.queries), stored, f"{name}_kv")
        output, row_max, row_sum = attention.forward(output_layout)
    else:
        output, row_max, row_sum = attention.empty_result(output_layout)
    if not softmax_lse_flag:
        return output, row_max.new_zeros(1)
    log_sum = row_max + row_sum.log()
    return output, (log_sum[0].T.contiguous() if packed else log_sum)[..., None]


def _output(scale_value: float, **options: Any) -> Tensor:
    return npu_fused_infer_attention_score(scale=scale_value, **options)[0]


@operator(unbuilt_keywords=_optional_tensors(f"padding_mask deq_scale1 deq_scale2 {_QUANTISED}"))
def npu_prompt_flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    atten_mask: Tensor | None = None,
    pse_shift: Tensor | None = None,
    actual_seq_lengths: Sequence[int] | None = None,
    actual_seq_lengths_kv: Sequence[int] | None = None,
    num_heads: int = 1,
    scale_value: float = 1.0,
    pre_tokens: int = UNLIMITED,
    next_tokens: int = 0,
    input_layout: str = "BSH",
    num_key_value_heads: int = 0,
    sparse_mode: int = 0,
) -> Tensor:
    return _output(**locals())


@operator(unbuilt_keywords=_optional_tensors(f"padding_mask {_QUANTISED} {_CACHE}"))
def npu_incre_flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    atten_mask: Tensor | None = None,
    pse_shift: Tensor | None = None,
    actual_seq_lengths: Sequence[int] | None = None,
    block_table: Tensor | None = None,
    num_heads: int = 1,
    scale_value: float = 1.0,
    input_layout: str = "BSH",
    num_key_value_heads: int = 0,
    block_size: int = 0,
    inner_precise: int = 1,
) -> Tensor:
    options = dict(locals())
    rows = as_heads(query, input_layout.upper(), num_heads, "query").shape[2]
    require(rows == 1, "the query must have one token for each sequence, but has {}", rows)
    options["actual_seq_lengths_kv"] = options.pop("actual_seq_lengths")
    return _output(**options)

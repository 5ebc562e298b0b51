"""npu_fused_infer_attention_score, its second version, and its two older forms."""

from typing import Any

from torch import Tensor

from foothill._ops.attention import as_heads
from foothill._ops.forms import bundled, defaults_of, define_graph_forms, translated
from foothill._ops.npu.inference import attend, empty_results
from foothill._ops.npu.namespace import operator
from foothill._ops.registry import require

_FIRST = (
    "npu_fused_infer_attention_score(Tensor query, Tensor key, Tensor value, *, Tensor? pse_shift=None, "
    "Tensor? atten_mask=None, SymInt[]? actual_seq_lengths=None, SymInt[]? actual_seq_lengths_kv=None, "
    "Tensor? dequant_scale1=None, Tensor? quant_scale1=None, Tensor? dequant_scale2=None, Tensor? quant_scale2=None, "
    "Tensor? quant_offset2=None, Tensor? antiquant_scale=None, Tensor? antiquant_offset=None, "
    "Tensor? key_antiquant_scale=None, Tensor? key_antiquant_offset=None, Tensor? value_antiquant_scale=None, "
    "Tensor? value_antiquant_offset=None, Tensor? block_table=None, Tensor? query_padding_size=None, "
    "Tensor? kv_padding_size=None, Tensor? key_shared_prefix=None, Tensor? value_shared_prefix=None, "
    "SymInt[]? actual_shared_prefix_len=None, Tensor? query_rope=None, Tensor? key_rope=None, "
    "Tensor? key_rope_antiquant_scale=None, int num_heads=1, float scale=1.0, int pre_tokens=2147483647, "
    "int next_tokens=2147483647, str input_layout='BSH', int num_key_value_heads=0, int sparse_mode=0, "
    "int inner_precise=0, int block_size=0, int antiquant_mode=0, int key_antiquant_mode=0, "
    "int value_antiquant_mode=0, bool softmax_lse_flag=False) -> (Tensor, Tensor)"
)
_FIRST_UNBUILT = "key_rope_antiquant_scale"
_DEFAULTS = defaults_of(_FIRST) | {"learnable_sink": None, "dequant_scale_query": None}

_SECOND = (
    "npu_fused_infer_attention_score_v2(Tensor query, Tensor key, Tensor value, *, Tensor? query_rope=None, "
    "Tensor? key_rope=None, Tensor? pse_shift=None, Tensor? atten_mask=None, SymInt[]? actual_seq_qlen=None, "
    "SymInt[]? actual_seq_kvlen=None, Tensor? block_table=None, Tensor? dequant_scale_query=None, "
    "Tensor? dequant_scale_key=None, Tensor? dequant_offset_key=None, Tensor? dequant_scale_value=None, "
    "Tensor? dequant_offset_value=None, Tensor? dequant_scale_key_rope=None, Tensor? quant_scale_out=None, "
    "Tensor? quant_offset_out=None, Tensor? quant_scale_p=None, Tensor? learnable_sink=None, int num_query_heads=1, "
    "int num_key_value_heads=0, float softmax_scale=1.0, int pre_tokens=2147483647, int next_tokens=2147483647, "
    "str input_layout='BSH', int sparse_mode=0, int block_size=0, int query_quant_mode=0, int key_quant_mode=0, "
    "int value_quant_mode=0, int inner_precise=0, bool return_softmax_lse=False, int? query_dtype=None, "
    "int? key_dtype=None, int? value_dtype=None, int? query_rope_dtype=None, int? key_rope_dtype=None, "
    "int? key_shared_prefix_dtype=None, int? value_shared_prefix_dtype=None, int? dequant_scale_query_dtype=None, "
    "int? dequant_scale_key_dtype=None, int? dequant_scale_value_dtype=None, int? dequant_scale_key_rope_dtype=None, "
    "int? out_dtype=None) -> (Tensor, Tensor)"
)
_SECOND_UNBUILT = " ".join(
    ["dequant_scale_key_rope", "quant_scale_p", *(name for name in defaults_of(_SECOND) if name.endswith("_dtype"))]
)
_FIRST_NAMES = {
    "actual_seq_qlen": "actual_seq_lengths",
    "actual_seq_kvlen": "actual_seq_lengths_kv",
    "dequant_scale_key": "key_antiquant_scale",
    "dequant_offset_key": "key_antiquant_offset",
    "dequant_scale_value": "value_antiquant_scale",
    "dequant_offset_value": "value_antiquant_offset",
    "key_quant_mode": "key_antiquant_mode",
    "value_quant_mode": "value_antiquant_mode",
    "quant_scale_out": "quant_scale2",
    "quant_offset_out": "quant_offset2",
    "num_query_heads": "num_heads",
    "softmax_scale": "scale",
    "scale_value": "scale",
    "deq_scale1": "dequant_scale1",
    "deq_scale2": "dequant_scale2",
    "return_softmax_lse": "softmax_lse_flag",
}


def _attend(op: str, call: Any, **more: Any) -> tuple[Tensor, Tensor]:
    return attend(translated(call, _DEFAULTS, _FIRST_NAMES, op=op, **more))


@bundled(operator, _FIRST, _FIRST_UNBUILT)
def npu_fused_infer_attention_score(call: Any) -> tuple[Tensor, Tensor]:
    """Attention for prefill and decode, in sparse modes 0 to 4. The cache may be paged, NZ, int8 or int4, and the
    output int8."""
    return _attend("npu_fused_infer_attention_score", call)


@bundled(operator, _SECOND, _SECOND_UNBUILT)
def npu_fused_infer_attention_score_v2(call: Any) -> tuple[Tensor, Tensor]:
    """The first version with other names, a sink, and an int8 or FP8 query that has a scale for each token and head."""
    return _attend("npu_fused_infer_attention_score_v2", call)


define_graph_forms(operator, _FIRST, npu_fused_infer_attention_score, _FIRST_UNBUILT)
define_graph_forms(operator, _SECOND, npu_fused_infer_attention_score_v2, _SECOND_UNBUILT)


@bundled(
    operator,
    "_npu_fused_infer_attention_score_infer_output(Tensor query, Tensor value, *, str input_layout='BSH', "
    "Tensor? quant_scale2=None, Tensor? block_table=None, int num_heads=1, int num_key_value_heads=0, "
    "bool softmax_lse_flag=False, Tensor? query_rope=None) -> (Tensor, Tensor)",
    composite=True,
)
@bundled(
    operator,
    "_npu_fused_infer_attention_score_v2_infer_output(Tensor query, Tensor value, *, int? query_dtype=None, "
    "int? value_dtype=None, str input_layout='BSH', Tensor? quant_scale_out=None, Tensor? block_table=None, "
    "int num_query_heads=1, int num_key_value_heads=0, bool return_softmax_lse=False, Tensor? query_rope=None, "
    "int? out_dtype=None) -> (Tensor, Tensor)",
    _SECOND_UNBUILT,
    composite=True,
)
def _infer_output(call: Any) -> tuple[Tensor, Tensor]:
    """Unwritten tensors for the attention's .out form."""
    return empty_results(translated(call, _DEFAULTS, _FIRST_NAMES))


@bundled(
    operator,
    "npu_prompt_flash_attention(Tensor query, Tensor key, Tensor value, *, Tensor? padding_mask=None, "
    "Tensor? atten_mask=None, Tensor? pse_shift=None, SymInt[]? actual_seq_lengths=None, Tensor? deq_scale1=None, "
    "Tensor? quant_scale1=None, Tensor? deq_scale2=None, Tensor? quant_scale2=None, Tensor? quant_offset2=None, "
    "int num_heads=1, float scale_value=1.0, int pre_tokens=2147483647, int next_tokens=0, str input_layout='BSH', "
    "int num_key_value_heads=0, SymInt[]? actual_seq_lengths_kv=None, int sparse_mode=0) -> Tensor",
    "padding_mask",
)
def npu_prompt_flash_attention(call: Any) -> Tensor:
    """The older form of attention for prefill. Inputs and output may be int8; the softmax's weights are not rounded."""
    return _attend("npu_prompt_flash_attention", call)[0]


@bundled(
    operator,
    "npu_incre_flash_attention(Tensor query, Tensor key, Tensor value, *, Tensor? padding_mask=None, "
    "Tensor? atten_mask=None, Tensor? pse_shift=None, SymInt[]? actual_seq_lengths=None, "
    "Tensor? antiquant_scale=None, Tensor? antiquant_offset=None, Tensor? block_table=None, "
    "Tensor? dequant_scale1=None, Tensor? quant_scale1=None, Tensor? dequant_scale2=None, Tensor? quant_scale2=None, "
    "Tensor? quant_offset2=None, Tensor? kv_padding_size=None, int num_heads=1, float scale_value=1.0, "
    "str input_layout='BSH', int num_key_value_heads=0, int block_size=0, int inner_precise=1) -> Tensor",
    "padding_mask",
)
def npu_incre_flash_attention(call: Any) -> Tensor:
    """The older form of attention for one token of each sequence. The cache and the output may be int8."""
    rows = as_heads(call.query, call.input_layout.upper(), call.num_heads, "query").shape[2]
    require(rows == 1, "the query must have one token for each sequence, but has {}", rows)
    return _attend("npu_incre_flash_attention", call, actual_seq_lengths_kv=call.actual_seq_lengths)[0]

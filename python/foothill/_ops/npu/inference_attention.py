"""npu_fused_infer_attention_score, its second version, and its two older forms."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from foothill._ops.attention import Attention, as_heads, batch_spans, packed_spans
from foothill._ops.npu.namespace import DEFAULTS, operator
from foothill._ops.registry import has_values, require, unbuilt

_INPUT_LAYOUTS = ("BSH", "BSND", "BNSD", "TND", "NTD")
_OUTPUT_LAYOUTS = (*_INPUT_LAYOUTS, "NBSD")


_FIRST = (
    "npu_fused_infer_attention_score(Tensor query, Tensor key, Tensor value, *, Tensor? pse_shift=None, "
    "Tensor? atten_mask=None, SymInt[]? actual_seq_lengths=None, SymInt[]? actual_seq_lengths_kv=None, "
    "Tensor? block_table=None, Tensor? query_rope=None, Tensor? key_rope=None, int num_heads=1, float scale=1.0, "
    "int pre_tokens=2147483647, int next_tokens=2147483647, str input_layout='BSH', int num_key_value_heads=0, "
    "int sparse_mode=0, int inner_precise=0, int block_size=0, bool softmax_lse_flag=False, "
    "Tensor? quant_scale1=None, Tensor? quant_scale2=None, Tensor? quant_offset2=None, Tensor? dequant_scale1=None, "
    "Tensor? dequant_scale2=None, Tensor? antiquant_scale=None, Tensor? antiquant_offset=None, "
    "Tensor? kv_padding_size=None, Tensor? key_antiquant_scale=None, Tensor? key_antiquant_offset=None, "
    "Tensor? value_antiquant_scale=None, Tensor? value_antiquant_offset=None, Tensor? query_padding_size=None, "
    "Tensor? key_shared_prefix=None, Tensor? value_shared_prefix=None, "
    "Tensor? key_rope_antiquant_scale=None, SymInt[]? actual_shared_prefix_len=None, int antiquant_mode=0, "
    "int key_antiquant_mode=0, int value_antiquant_mode=0) -> (Tensor, Tensor)"
)


@operator(_FIRST)
def npu_fused_infer_attention_score(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    pse_shift: Tensor | None,
    atten_mask: Tensor | None,
    actual_seq_lengths: Sequence[int] | None,
    actual_seq_lengths_kv: Sequence[int] | None,
    block_table: Tensor | None,
    query_rope: Tensor | None,
    key_rope: Tensor | None,
    num_heads: int,
    scale: float,
    pre_tokens: int,
    next_tokens: int,
    input_layout: str,
    num_key_value_heads: int,
    sparse_mode: int,
    inner_precise: int,
    block_size: int,
    softmax_lse_flag: bool,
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
_FIRST_NAMES = {
    "actual_seq_qlen": "actual_seq_lengths",
    "actual_seq_kvlen": "actual_seq_lengths_kv",
    "num_query_heads": "num_heads",
    "softmax_scale": "scale",
    "return_softmax_lse": "softmax_lse_flag",
}


@operator(_SECOND)
def npu_fused_infer_attention_score_v2(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    pse_shift: Tensor | None,
    atten_mask: Tensor | None,
    actual_seq_qlen: Sequence[int] | None,
    actual_seq_kvlen: Sequence[int] | None,
    block_table: Tensor | None,
    query_rope: Tensor | None,
    key_rope: Tensor | None,
    num_query_heads: int,
    softmax_scale: float,
    pre_tokens: int,
    next_tokens: int,
    input_layout: str,
    num_key_value_heads: int,
    sparse_mode: int,
    inner_precise: int,
    block_size: int,
    return_softmax_lse: bool,
) -> tuple[Tensor, Tensor]:
    return npu_fused_infer_attention_score(**{_FIRST_NAMES.get(name, name): own for name, own in locals().items()})


def _define_forms_for_graphs(schema: str, function: Callable[..., tuple[Tensor, Tensor]]) -> None:
    """Its .out form, and the size of that one's workspace, of which foothill needs none."""
    name, _, arguments = schema.removesuffix(") -> (Tensor, Tensor)").partition("(")
    signature = inspect.signature(function)

    def into(*, workspace: Tensor | None, out: list[Tensor], **given: Any) -> tuple[Tensor, Tensor]:
        require(len(out) == 2, "out must be [attention_out, softmax_lse], but has {} tensors", len(out))
        output, log_sum = function(**given)
        fits = out[0].shape == output.shape and out[0].dtype == output.dtype
        require(
            fits, "out[0] must be {} of {}, but is {} of {}", output.shape, output.dtype, out[0].shape, out[0].dtype
        )
        wants_sum = given.get("softmax_lse_flag") or given.get("return_softmax_lse")
        return out[0].copy_(output), out[1].copy_(log_sum) if wants_sum else out[1].zero_()

    def workspace(**given: Any) -> Tensor:
        empty: Tensor = given["query"].new_empty(0, dtype=torch.uint8)
        return empty

    more = [inspect.Parameter(each, inspect.Parameter.KEYWORD_ONLY) for each in ("workspace", "out")]
    vars(into)["__signature__"] = signature.replace(parameters=[*signature.parameters.values(), *more])
    vars(workspace)["__signature__"] = signature
    operator(f"{name}.out({arguments}, Tensor? workspace=None, Tensor(a!)[] out) -> (Tensor, Tensor)")(into)
    operator(f"_{name}_get_max_workspace({arguments}) -> Tensor", composite=True)(workspace)


_define_forms_for_graphs(_FIRST, npu_fused_infer_attention_score)
_define_forms_for_graphs(_SECOND, npu_fused_infer_attention_score_v2)


def _output(scale_value: float, **options: Any) -> Tensor:
    given: dict[str, Any] = DEFAULTS[npu_fused_infer_attention_score] | options | {"scale": scale_value}
    return npu_fused_infer_attention_score(**given)[0]


@operator(
    "npu_prompt_flash_attention(Tensor query, Tensor key, Tensor value, *, Tensor? atten_mask=None, "
    "Tensor? pse_shift=None, SymInt[]? actual_seq_lengths=None, SymInt[]? actual_seq_lengths_kv=None, "
    "int num_heads=1, float scale_value=1.0, int pre_tokens=2147483647, int next_tokens=0, str input_layout='BSH', "
    "int num_key_value_heads=0, int sparse_mode=0, Tensor? padding_mask=None, Tensor? deq_scale1=None, "
    "Tensor? deq_scale2=None, Tensor? quant_scale1=None, Tensor? quant_scale2=None, "
    "Tensor? quant_offset2=None) -> Tensor"
)
def npu_prompt_flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    atten_mask: Tensor | None,
    pse_shift: Tensor | None,
    actual_seq_lengths: Sequence[int] | None,
    actual_seq_lengths_kv: Sequence[int] | None,
    num_heads: int,
    scale_value: float,
    pre_tokens: int,
    next_tokens: int,
    input_layout: str,
    num_key_value_heads: int,
    sparse_mode: int,
) -> Tensor:
    return _output(**locals())


@operator(
    "npu_incre_flash_attention(Tensor query, Tensor key, Tensor value, *, Tensor? atten_mask=None, "
    "Tensor? pse_shift=None, SymInt[]? actual_seq_lengths=None, Tensor? block_table=None, int num_heads=1, "
    "float scale_value=1.0, str input_layout='BSH', int num_key_value_heads=0, int block_size=0, "
    "int inner_precise=1, Tensor? padding_mask=None, Tensor? quant_scale1=None, Tensor? quant_scale2=None, "
    "Tensor? quant_offset2=None, Tensor? dequant_scale1=None, Tensor? dequant_scale2=None, "
    "Tensor? antiquant_scale=None, Tensor? antiquant_offset=None, Tensor? kv_padding_size=None) -> Tensor"
)
def npu_incre_flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    atten_mask: Tensor | None,
    pse_shift: Tensor | None,
    actual_seq_lengths: Sequence[int] | None,
    block_table: Tensor | None,
    num_heads: int,
    scale_value: float,
    input_layout: str,
    num_key_value_heads: int,
    block_size: int,
    inner_precise: int,
) -> Tensor:
    options = dict(locals())
    rows = as_heads(query, input_layout.upper(), num_heads, "query").shape[2]
    require(rows == 1, "the query must have one token for each sequence, but has {}", rows)
    options["actual_seq_lengths_kv"] = options.pop("actual_seq_lengths")
    return _output(**options)

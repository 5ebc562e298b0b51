"""Attention on inputs of 8 or 4 bits. Each widens them to bf16, and is then the plain operator."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from foothill._ops import mx, small_floats
from foothill._ops.emitted import mindiesd
from foothill._ops.mindiesd.common import dequantised
from foothill._ops.registry import require, unbuilt

INT8_BLOCK = 64
FP8_BLOCKS = {"query": 128, "key": 256, "value": 256}
MX_ALONG_HEAD, BY_BLOCK, MX_ALONG_SEQUENCE = 6, 7, 8  # modes

_EAGLE = (
    "eagle_quant_block_sparse_attention(Tensor query, Tensor key, Tensor value, Tensor? block_sparse_mask=None, "
    "SymInt[] block_shape=[128, 128], str q_input_layout='BNSD', str kv_input_layout='BNSD', "
    "int num_key_value_heads=1, float scale_value=1.0, int inner_precise=0, SymInt[]? actual_seq_lengths=None, "
    "SymInt[]? actual_seq_lengths_kv=None, int softmax_lse_flag=0, Tensor? query_scale=None, Tensor? key_scale=None, "
    "Tensor? value_scale=None, ScalarType? query_dtype=None, ScalarType? key_dtype=None, "
    "ScalarType? value_dtype=None, ScalarType? output_dtype=None) -> (Tensor, Tensor)"
)
_INFERENCE = (
    "fused_infer_attention_score_v2(Tensor query, Tensor key, Tensor value, *, Tensor? query_rope=None, "
    "Tensor? key_rope=None, Tensor? pse_shift=None, Tensor? atten_mask=None, SymInt[]? actual_seq_qlen=None, "
    "SymInt[]? actual_seq_kvlen=None, Tensor? block_table=None, Tensor? dequant_scale1=None, "
    "Tensor? quant_scale1=None, Tensor? dequant_scale2=None, Tensor? dequant_scale_query=None, "
    "Tensor? dequant_scale_key=None, Tensor? dequant_offset_key=None, Tensor? dequant_scale_value=None, "
    "Tensor? dequant_offset_value=None, Tensor? dequant_scale_key_rope=None, Tensor? quant_scale_out=None, "
    "Tensor? quant_offset_out=None, Tensor? learnable_sink=None, int num_query_heads=1, int num_key_value_heads=0, "
    "float softmax_scale=1.0, int pre_tokens=2147483647, int next_tokens=2147483647, str input_layout='BSH', "
    "int sparse_mode=0, int block_size=0, int query_quant_mode=0, int key_quant_mode=0, int value_quant_mode=0, "
    "int inner_precise=0, bool return_softmax_lse=False, int? query_dtype=None, int? key_dtype=None, "
    "int? value_dtype=None, int? query_rope_dtype=None, int? key_rope_dtype=None, int? key_shared_prefix_dtype=None, "
    "int? value_shared_prefix_dtype=None, int? dequant_scale_query_dtype=None, int? dequant_scale_key_dtype=None, "
    "int? dequant_scale_value_dtype=None, int? dequant_scale_key_rope_dtype=None, ScalarType? out_dtype=None) "
    "-> (Tensor, Tensor)"
)


def _names(schema: str, without: Sequence[str] = ()) -> list[str]:
    return [each.name for each in torch._C.parse_schema(schema).arguments if each.name not in without]


@mindiesd.operator(_EAGLE, takes=_names(_EAGLE))
def eagle_quant_block_sparse_attention(output_dtype: torch.dtype | None, **call: Any) -> tuple[Tensor, Tensor]:
    """Queries and keys have a scale for each 64 tokens, and values one for each channel."""
    for name in ("query", "key", "value"):
        values, scale, dtype = call[name], call.pop(f"{name}_scale"), call.pop(f"{name}_dtype")
        require(scale is not None or values.element_size() > 1, "{0} has 8 bits, and so needs {0}_scale", name)
        if scale is not None:
            unbuilt(q_input_layout=call["q_input_layout"] != "BNSD")
            scale = scale.flatten(2).unsqueeze(2 if name == "value" else 3)
            call[name] = dequantised(values.view(dtype or values.dtype), scale, INT8_BLOCK)
    output, lse = mindiesd.ops.block_sparse_attention(**call)
    return output.to(output_dtype or output.dtype), lse


@mindiesd.operator(_INFERENCE, takes=_names(_INFERENCE, ("dequant_scale1", "quant_scale1", "dequant_scale2")))
def fused_infer_attention_score_v2(out_dtype: torch.dtype | None, **call: Any) -> tuple[Tensor, Tensor]:
    """torch_npu's operator of this name, with more modes."""
    for name, rows in FP8_BLOCKS.items():
        if (mode := call[f"{name}_quant_mode"]) not in (MX_ALONG_HEAD, BY_BLOCK, MX_ALONG_SEQUENCE):
            continue
        unbuilt(input_layout=call["input_layout"] != "BNSD")
        keys = f"dequant_scale_{name}", f"{name}_dtype", f"dequant_scale_{name}_dtype", f"{name}_quant_mode"
        scale, number, _, _ = map(call.pop, keys)
        require(scale is not None, "mode {} needs dequant_scale_{}", mode, name)
        kind = small_floats.kind_of("mindiesd::fused_infer_attention_score_v2", number, call[name].dtype, mx.KINDS)
        values = small_floats.decode(call[name], kind)
        if mode != BY_BLOCK:
            scale = mx.factors(scale, values, 3 if mode == MX_ALONG_HEAD else 2)
        call[name] = dequantised(values, scale, rows)
    output, lse = torch.ops.npu.npu_fused_infer_attention_score_v2(**call)
    return output.to(out_dtype or output.dtype), lse

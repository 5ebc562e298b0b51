"""The shapes of unbuilt operators that multiply. Their products are made, so that they are measured."""

from typing import Any

import torch
from torch import Tensor

from foothill._ops.registry import require
from foothill._ops.unbuilt.models import Rule, floats, like, product, quantised, unpacked


def _convolution(c: Any) -> Tensor:
    return torch.convolution(c.input, c.weight, None, c.stride, c.padding, c.dilation, False, [0], c.groups)


def _transposed_convolution(c: Any) -> Tensor:
    options = c.stride, c.padding, c.dilation, True, c.output_padding, c.groups
    return torch.convolution(c.input, c.weight, None, *options)


def _quantised_convolution(c: Any) -> Tensor:
    sums = torch.conv2d(unpacked(c.input), unpacked(c.weight), None, c.strides, c.pads, c.dilations, c.groups)
    return quantised(sums, torch.float16 if c.output_dtype is None else c.output_dtype)


def _compressed_product(c: Any) -> Tensor:
    return product(c.x1, like(c.x1, None, c.x1.shape[1], c.bias.shape[1]), torch.float16)


def _gelu_product(c: Any) -> Tensor:
    """int4 may be packed along the depth of both sides."""
    right = like(c.x2, None, *c.x2.shape[:-2], unpacked(c.x1).shape[-1], c.x2.shape[-1])
    return product(c.x1, right, torch.bfloat16 if c.x2_scale.dtype == torch.bfloat16 else torch.float16)


def _accumulated(c: Any) -> Any:
    product(c.x1, c.x2)
    return c.self


def _lstm_cell(c: Any) -> tuple[Tensor, ...]:
    product(c.input, c.w_ih)
    state = product(c.h, c.w_hh).chunk(4, -1)[0].flatten(0, -2)
    return state[None], state, state, *[state[None]] * 5


def _ffn(c: Any) -> Tensor:
    """Each row meets one expert."""
    up, down = (weight[0] if weight.dim() == 3 else weight for weight in (c.weight1, c.weight2))
    hidden = product(c.x, up)
    gated = hidden.chunk(2, -1)[0] if c.activation.endswith("glu") else hidden
    return product(gated, down, (c.output_dtype or torch.float16) if c.x.dtype == torch.int8 else None)


def _lora(c: Any) -> Any:
    product(c.x if c.weight_a is None else product(c.x, c.weight_a[0, 0].mT), c.weight_b[0, 0].mT)
    return c.self


def _attend(query: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
    """From heads to a row for each token. The scores follow."""
    scores = product(query, key.mT)
    return product(scores, value).transpose(1, 2).flatten(2).flatten(0, 1), scores


def _attention_score(c: Any) -> tuple[Tensor, ...]:
    output, scores = _attend(c.query_layer, c.key_layer, c.value_layer)
    return output, scores, like(scores, torch.uint8, scores.numel())


def _multi_head(c: Any) -> tuple[Tensor, ...]:
    sides = (c.query, c.query_weight, c.tgt_len), (c.key, c.key_weight, c.src_len), (c.value, c.value_weight, c.src_len)
    heads = [
        product(x, weight.mT).view(-1, length, c.attn_head_num, c.attn_dim_per_head).transpose(1, 2)
        for x, weight, length in sides
    ]
    context, scores = _attend(*heads)
    mask, kept = like(scores, torch.uint8, scores.numel() // 8), scores.float() if c.softmax_use_float else scores
    return product(context, c.out_proj_weight.mT), mask, *heads, kept, scores, context


def _floyd(c: Any) -> tuple[Tensor, ...]:
    product(product(c.query_ik.transpose(2, 3), c.key_jk.transpose(2, 3).mT), c.value_jk.transpose(2, 3))
    output = product(product(c.query_ik, c.key_ij.mT), c.value_ij)
    return *[floats(output, *output.shape[:-1], 8)] * 2, output


def _indexer_sums(c: Any) -> tuple[Tensor, Tensor]:
    """Packed sequences are taken to be of equal length."""
    query, key = c.query_index, c.key_index
    count = len(c.actual_seq_qlen) if c.layout == "TND" else query.shape[0]
    rows, columns = (like(x, None, count, x.shape[:-1].numel() // count, x.shape[-1]) for x in (query, key))
    product(rows, columns.mT)
    return (floats(query, *query.shape[:-3], key.shape[-2], query.shape[-3]),) * 2


def _mhc_pre(c: Any) -> tuple[Tensor, ...]:
    require(c.x.dim() in (3, 4), "x must be 3-D or 4-D, but has shape {}", c.x.shape)
    *tokens, streams, _ = c.x.shape
    mixed, weights = product(c.x.flatten(-2), c.phi.mT, torch.float32), floats(c.x, *tokens, streams)
    residual = floats(c.x, *tokens, streams, streams) if c.alpha.numel() == 3 else floats(c.x, 1)
    return c.x[..., 0, :], weights, residual, floats(c.x, *tokens), mixed, weights


RULES: dict[str, Rule] = {
    "npu_linear(Tensor input, Tensor weight, Tensor? bias=None) -> Tensor": lambda c: product(c.input, c.weight.mT),
    "npu_bmmV2(Tensor self, Tensor mat2, int[] output_sizes) -> Tensor": lambda c: product(c.self, c.mat2),
    "npu_fused_matmul(Tensor x1, Tensor x2, *, Tensor? bias=None, Tensor? x3=None, str fused_op_type='') "
    "-> Tensor": lambda c: product(c.x1, c.x2),
    "npu_ffn(Tensor x, Tensor weight1, Tensor weight2, str activation, *, int[]? expert_tokens=None, "
    "int[]? expert_tokens_index=None, Tensor? bias1=None, Tensor? bias2=None, Tensor? scale=None, Tensor? offset=None, "
    "Tensor? deq_scale1=None, Tensor? deq_scale2=None, Tensor? antiquant_scale1=None, Tensor? antiquant_scale2=None, "
    "Tensor? antiquant_offset1=None, Tensor? antiquant_offset2=None, int? inner_precise=None, "
    "ScalarType? output_dtype=None) -> Tensor": _ffn,
    "npu_batch_gather_matmul(Tensor self, Tensor x, Tensor weight_b, Tensor indices, Tensor? weight_a=None, "
    "int layer_idx=0, float scale=1e-3, int y_offset=0, int y_slice_size=-1) -> Tensor": _lora,
    "npu_batch_gather_matmul_(Tensor(a!) self, Tensor x, Tensor weight_b, Tensor indices, Tensor? weight_a=None, "
    "int layer_idx=0, float scale=1e-3, int y_offset=0, int y_slice_size=-1) -> Tensor(a!)": _lora,
    "npu_mhc_pre(Tensor x, Tensor phi, Tensor alpha, Tensor bias, *, Tensor? gamma=None, float norm_eps=1e-6, "
    "float hc_eps=1e-6, int out_flag=0, int inner_precise=0) "
    "-> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)": _mhc_pre,
    "npu_lstm_cell(Tensor input, Tensor w_ih, Tensor w_hh, Tensor h, Tensor c, Tensor? b_ih=None, Tensor? b_hh=None) "
    "-> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)": _lstm_cell,
    # Quantised
    "npu_matmul_compress_dequant(Tensor x1, Tensor x2, Tensor compress_index, Tensor bias, Tensor scale, *, "
    "Tensor? offsetW=None, int? offsetX=None) -> Tensor": _compressed_product,
    "npu_quant_matmul_gelu(Tensor x1, Tensor x2, Tensor x1_scale, Tensor x2_scale, *, Tensor? bias=None, "
    "str? approximate='gelu_erf') -> Tensor": _gelu_product,
    "npu_quant_matmul_reduce_sum(Tensor x1, Tensor x2, *, Tensor? x1_scale=None, Tensor? x2_scale=None) "
    "-> Tensor": lambda c: product(c.x1, c.x2, torch.bfloat16)[0],
    "npu_add_quant_matmul(Tensor self, Tensor x1, Tensor x2, Tensor x2_scale, *, Tensor? x1_scale=None, "
    "int[]? group_sizes=None, int? x1_dtype=None, int? x2_dtype=None, int? x1_scale_dtype=None, "
    "int? x2_scale_dtype=None) -> Tensor": _accumulated,
    "npu_add_quant_matmul_(Tensor(a!) self, Tensor x1, Tensor x2, Tensor x2_scale, *, Tensor? x1_scale=None, "
    "int[]? group_sizes=None, int? x1_dtype=None, int? x2_dtype=None, int? x1_scale_dtype=None, "
    "int? x2_scale_dtype=None) -> Tensor(a!)": _accumulated,
    "npu_add_quant_gmm(Tensor self, Tensor x1, Tensor x2, Tensor x2_scale, Tensor group_list, *, "
    "Tensor? x1_scale=None, int? group_list_type=0, int[]? group_sizes=None, int? x1_dtype=None, int? x2_dtype=None, "
    "int? x1_scale_dtype=None, int? x2_scale_dtype=None) -> Tensor": _accumulated,
    # Convolutions
    "npu_conv2d(Tensor input, Tensor weight, Tensor? bias, int[] stride, int[] padding, int[] dilation, int groups) "
    "-> Tensor": _convolution,
    "npu_conv3d(Tensor input, Tensor weight, Tensor? bias, int[] stride, int[] padding, int[] dilation, int groups) "
    "-> Tensor": _convolution,
    "npu_convolution(Tensor input, Tensor weight, Tensor? bias, int[] stride, int[] padding, int[] dilation, "
    "int groups) -> Tensor": _convolution,
    "npu_conv_transpose2d(Tensor input, Tensor weight, Tensor? bias, int[] padding, int[] output_padding, "
    "int[] stride, int[] dilation, int groups) -> Tensor": _transposed_convolution,
    "npu_convolution_transpose(Tensor input, Tensor weight, Tensor? bias, int[] padding, int[] output_padding, "
    "int[] stride, int[] dilation, int groups) -> Tensor": _transposed_convolution,
    "npu_quant_conv2d(Tensor input, Tensor weight, Tensor scale, int[2] strides=1, int[2] pads=0, int[2] dilations=1, "
    "int groups=1, int offset_x=0, str round_mode='rint', int? output_dtype=None, Tensor? bias=None, "
    "Tensor? offset=None, int? input_dtype=None, int? weight_dtype=None) -> Tensor": _quantised_convolution,
    # Attention
    "npu_fused_attention_score(Tensor query_layer, Tensor key_layer, Tensor value_layer, Tensor attention_mask, "
    "Scalar scale, float keep_prob, bool query_transpose=False, bool key_transpose=False, "
    "bool bmm_score_transpose_a=False, bool bmm_score_transpose_b=False, bool value_transpose=False, "
    "bool dx_transpose=False) -> Tensor": lambda c: _attention_score(c)[0],
    "npu_fused_attention_score_fwd(Tensor query_layer, Tensor key_layer, Tensor value_layer, Tensor attention_mask, "
    "Scalar scale, float keep_prob, bool query_transpose=False, bool key_transpose=False, "
    "bool bmm_score_transpose_a=False, bool bmm_score_transpose_b=False, bool value_transpose=False, "
    "bool dx_transpose=False) -> (Tensor, Tensor, Tensor)": _attention_score,
    "npu_multi_head_attention(Tensor query, Tensor key, Tensor value, Tensor query_weight, Tensor key_weight, "
    "Tensor value_weight, Tensor attn_mask, Tensor out_proj_weight, Tensor? query_bias, Tensor? key_bias, "
    "Tensor? value_bias, Tensor? out_proj_bias, Tensor? dropout_mask, int attn_head_num, int attn_dim_per_head, "
    "int src_len, int tgt_len, float dropout_prob, bool softmax_use_float) "
    "-> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)": _multi_head,
    "npu_fused_floyd_attention(Tensor query_ik, Tensor key_ij, Tensor value_ij, Tensor key_jk, Tensor value_jk, *, "
    "Tensor? atten_mask=None, float scale_value=1.) -> (Tensor, Tensor, Tensor)": _floyd,
    "npu_dense_lightning_indexer_softmax_lse(Tensor query_index, Tensor key_index, Tensor weights, *, "
    "SymInt[]? actual_seq_qlen=None, SymInt[]? actual_seq_klen=None, str? layout='BSND', int? sparse_mode=3, "
    "int? pre_tokens=9223372036854775807, int? next_tokens=9223372036854775807) -> (Tensor, Tensor)": _indexer_sums,
}

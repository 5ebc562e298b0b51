"""The shapes of unbuilt operators that have no product."""

from typing import Any

import torch
from torch import Tensor

from foothill._ops.unbuilt.models import Rule, first, floats, like, quantised, statistic


def _sinkhorn(c: Any) -> tuple[Tensor | None, ...]:
    kept = 2 * c.num_iters * c.x.shape[:-2].numel() * 8  # rows are padded to eight
    return c.x, *(like(c.x, None, kept * rows) if c.out_flag else None for rows in (c.x.shape[-1], 1))


def _extreme(c: Any) -> tuple[Tensor, Tensor]:
    values = c.self.amax(c.dim, c.keepdim)
    return values, like(values, torch.int32)


def _group_norm(c: Any) -> tuple[Tensor, ...]:
    model = c.input if c.weight is None or c.bias is None else c.weight
    return c.input, *[like(model, None, c.input.shape[0], c.group)] * 2


def _group_norm_swish(c: Any) -> tuple[Tensor, ...]:
    return c.input, *[like(c.input, None, c.input.shape[0], c.num_groups)] * 2


def _dropout(c: Any) -> tuple[Tensor, Tensor]:
    return c.self, like(c.self, torch.uint8, (c.self.numel() + 127) // 128 * 16)


def _dropped_softmax(c: Any) -> tuple[Tensor, ...]:
    scores = c.self.expand(torch.broadcast_shapes(c.self.shape, c.x1.shape))
    return like(scores, torch.uint8, scores.numel()), scores, scores


def _sample(c: Any) -> tuple[Tensor, Tensor]:
    return like(c.logits, torch.int64, c.logits.shape[0]), like(c.logits, torch.float32)


def _gelu_quant(c: Any) -> tuple[Tensor, Tensor | None]:
    return quantised(c.self, c.dst_type), None if c.quant_mode == "static" else floats(c.self, *c.self.shape[:-1])


def _quant_max(c: Any) -> tuple[Tensor, Tensor]:
    return quantised(c.x, c.dst_dtype), like(c.x, None, 1 if c.group_list is None else c.group_list.shape[0])


def _block_quant(c: Any) -> tuple[Tensor, Tensor]:
    *batch, rows, columns = c.x.shape
    blocks = rows // c.row_block_size + c.group_list.shape[0], -(-columns // c.col_block_size)
    return quantised(c.x, c.dst_type), floats(c.x, *batch, *blocks)


def _slice(c: Any) -> Any:
    parts = zip(c.offsets, c.size, strict=True)
    return c.self[tuple(slice(start, None if size == -1 else start + size) for start, size in parts)]


def _one_hot(c: Any) -> Tensor:
    return floats(c.self, *c.self.shape, c.depth).movedim(-1, c.num_classes)  # which is an axis


def _pad(c: Any) -> Tensor:
    sizes = [size + sum(c.paddings[2 * dim : 2 * dim + 2]) for dim, size in enumerate(c.input.shape)]
    return like(c.input, None, *sizes)


RULES: dict[str, Rule] = {
    # Norms and activations
    "npu_add_rms_norm_v2(Tensor(a!) x1, Tensor(b!) x2, Tensor gamma, float epsilon=1e-06) -> Tensor": lambda c: (
        statistic(c.x1, c.gamma)
    ),
    "npu_add_rms_norm_v2_functional(Tensor x1, Tensor x2, Tensor gamma, float epsilon=1e-06) "
    "-> (Tensor, Tensor, Tensor)": lambda c: (statistic(c.x1, c.gamma), c.x1, c.x2),
    "npu_deep_norm(Tensor x, Tensor gx, Tensor beta, Tensor gamma, float alpha=0.3, float epsilon=1e-06) "
    "-> (Tensor, Tensor, Tensor)": lambda c: (*[statistic(c.x, c.gamma)] * 2, c.x),
    "npu_group_norm_silu(Tensor input, Tensor? weight, Tensor? bias, int group, float eps=0.00001) "
    "-> (Tensor, Tensor, Tensor)": _group_norm,
    "npu_group_norm_swish(Tensor input, int num_groups, Tensor weight, Tensor bias, float? eps=1e-5, "
    "float? swish_scale=1.0) -> (Tensor, Tensor, Tensor)": _group_norm_swish,
    "batch_norm_reduce(Tensor input, float eps) -> (Tensor, Tensor)": lambda c: (
        (floats(c.input, c.input.shape[1]),) * 2
    ),
    "npu_normalize_batch(Tensor self, Tensor seq_len, int normalize_type=0) -> Tensor": first,
    "npu_mish(Tensor self) -> Tensor": first,
    "npu_attn_softmax_(Tensor(a!) self) -> Tensor(a!)": first,
    "npu_masked_softmax_with_rel_pos_bias(Tensor x, Tensor? atten_mask, Tensor relative_pos_bias, "
    "float scale_value=1.0, int inner_precision_mode=0) -> Tensor": first,
    "npu_softmax_cross_entropy_with_logits(Tensor self, Tensor labels) -> Tensor": lambda c: floats(
        c.self, c.self.shape[0]
    ),
    "npu_mhc_post(Tensor x, Tensor? h_res, Tensor h_out, Tensor h_post) -> Tensor": first,
    "npu_mhc_sinkhorn(Tensor x, *, float eps=1e-6, SymInt num_iters=20, int out_flag=0) "
    "-> (Tensor, Tensor, Tensor)": _sinkhorn,
    "npu_masked_causal_conv1d(Tensor input, Tensor weight, *, Tensor? mask=None) -> Tensor": first,
    "npu_fused_causal_conv1d(Tensor x, Tensor weight, Tensor(a!) conv_states, *, Tensor? query_start_loc=None, "
    "Tensor? cache_indices=None, Tensor? initial_state_mode=None, Tensor? bias=None, Tensor? num_accepted_tokens=None, "
    "str? activation='None', int? pad_slot_id=-1, int? run_mode=0, int? residual_connection=0, int? max_query_len=-1, "
    "Tensor? num_computed_tokens=None, Tensor? block_idx_first_scheduled_token=None, "
    "Tensor? block_idx_last_scheduled_token=None, Tensor? initial_state_idx=None, int? block_size=128, "
    "str? conv_mode='default') -> Tensor": first,
    "npu_fused_causal_conv1d_v2(Tensor(a!) x, Tensor weight, Tensor(b!) conv_states, *, Tensor? query_start_loc=None, "
    "Tensor? cache_indices=None, Tensor? initial_state_mode=None, Tensor? bias=None, Tensor? num_accepted_tokens=None, "
    "str? activation='None', int? pad_slot_id=-1, int? run_mode=0, int? residual_connection=0, int? max_query_len=-1, "
    "Tensor? num_computed_tokens=None, Tensor? block_idx_first_scheduled_token=None, "
    "Tensor? block_idx_last_scheduled_token=None, Tensor? initial_state_idx=None, int? block_size=128, "
    "str? conv_mode='default') -> ()": lambda c: None,
    # Chance
    "_npu_dropout(Tensor self, float p) -> (Tensor, Tensor)": _dropout,
    "npu_dropout_do_mask(Tensor self, Tensor mask, float p) -> (Tensor, Tensor)": lambda c: (c.self, c.mask),
    "npu_dropout_with_add_softmax(Tensor self, Tensor x1, Scalar alpha, float prob, int dim) "
    "-> (Tensor, Tensor, Tensor)": _dropped_softmax,
    "npu_sim_exponential_(Tensor(a!) self, float lambd=1, *, Generator? generator=None) -> Tensor(a!)": first,
    "npu_top_k_top_p_sample(Tensor logits, Tensor top_k, Tensor top_p, Tensor? q=None, float? eps=1e-8, "
    "bool? is_need_logits=False, int? top_k_guess=32, Tensor? min_ps=None, int? ks_max=1024, "
    "bool? input_is_logits=True, str? post_sample='qSample', Generator? generator=None) -> (Tensor, Tensor)": _sample,
    # Quantisation
    "npu_gelu_quant(Tensor self, *, Tensor? input_scale=None, Tensor? input_offset=None, str approximate='none', "
    "str quant_mode='dynamic', int? dst_type=None, str round_mode='rint') -> (Tensor, Tensor)": _gelu_quant,
    "npu_rms_norm_quant_v2(Tensor x, Tensor gamma, Tensor scale, *, Tensor? offset=None, Tensor? beta=None, "
    "float epsilon=1e-06, bool div_mode=True, int? dst_dtype=None) -> (Tensor, Tensor)": lambda c: (
        quantised(c.x, c.dst_dtype),
        statistic(c.x, c.gamma),
    ),
    "npu_group_quant(Tensor x, Tensor scale, Tensor group_index, *, Tensor? offset=None, ScalarType? dst_dtype=None) "
    "-> Tensor": lambda c: quantised(c.x, c.dst_dtype),
    "npu_quant_max(Tensor x, Tensor scale, *, str round_mode='rint', int dst_dtype=291, Tensor? group_list=None) "
    "-> (Tensor, Tensor)": _quant_max,
    "npu_grouped_dynamic_block_quant(Tensor x, Tensor group_list, *, float min_scale=0.0, str round_mode='rint', "
    "int dst_type=291, int row_block_size=1, int col_block_size=128, int group_list_type=0, float dst_type_max=0.0) "
    "-> (Tensor, Tensor)": _block_quant,
    "npu_dequant_bias(Tensor x, Tensor weight_scale, Tensor? activation_scale, Tensor? bias, *, "
    "ScalarType? output_dtype=None) -> Tensor": lambda c: like(c.x, c.output_dtype or torch.float16),
    "npu_hans_encode.out(Tensor input, bool statistic=False, bool reshuff=False, *, Tensor(a!)[] out) "
    "-> (Tensor, Tensor, Tensor, Tensor)": lambda c: tuple(c.out),
    "npu_hans_decode.out(Tensor mantissa, Tensor fixed, Tensor var, Tensor pdf, bool reshuff=False, *, Tensor(a!) out) "
    "-> Tensor(a!)": lambda c: c.out,
    # Caches and engines
    "npu_quant_scatter(Tensor self, Tensor indices, Tensor updates, Tensor quant_scales, "
    "Tensor? quant_zero_points=None, int axis=-2, int quant_axis=-1, str reduce='update', int? dst_type=None, "
    "str? round_mode='rint') -> Tensor": first,
    "npu_quant_scatter_(Tensor(a!) self, Tensor indices, Tensor updates, Tensor quant_scales, "
    "Tensor? quant_zero_points=None, int axis=-2, int quant_axis=-1, str reduce='update', int? dst_type=None, "
    "str? round_mode='rint') -> Tensor(a!)": first,
    "npu_scatter_list(Tensor[] self, Tensor indices, Tensor updates, Tensor? mask=None, str reduce='update', "
    "int axis=-2) -> Tensor[]": first,
    "npu_scatter_list_(Tensor(a!)[] self, Tensor indices, Tensor updates, Tensor? mask=None, str reduce='update', "
    "int axis=-2) -> ()": lambda c: None,
    "npu_advance_step_flashattn(Tensor(a!) input_tokens, Tensor sampled_token_ids, Tensor(b!) input_positions, "
    "Tensor(c!) seq_lens, Tensor(d!) slot_mapping, Tensor block_tables, int num_seqs, int num_queries, int block_size, "
    "*, Tensor? spec_token=None, Tensor? accepted_num=None) -> ()": lambda c: None,
    "npu_moe_update_expert(Tensor expert_ids, Tensor eplb_table, *, Tensor? expert_scales=None, "
    "Tensor? pruning_threshold=None, Tensor? active_mask=None, int local_rank_id=-1, int world_size=-1, "
    "int balance_mode=0) -> (Tensor, Tensor)": lambda c: (c.expert_ids, like(c.expert_ids, torch.bool)),
    # Movement
    "npu_gather_sparse_index(Tensor input, Tensor index) -> Tensor": lambda c: like(
        c.input, None, *c.index.shape, *c.input.shape[1:]
    ),
    "npu_broadcast(Tensor self, int[] size) -> Tensor": lambda c: c.self.expand(c.size),
    "npu_reshape(Tensor self, int[] shape, bool can_refresh=False) -> Tensor": lambda c: c.self.reshape(c.shape),
    "npu_transpose(Tensor self, int[] perm, bool require_contiguous=True) -> Tensor": lambda c: c.self.permute(c.perm),
    "npu_slice(Tensor self, int[] offsets, int[] size) -> Tensor": _slice,
    "npu_pad(Tensor input, int[] paddings) -> Tensor": _pad,
    "npu_one_hot(Tensor self, int num_classes=-1, int depth=1, Scalar on_value=1, Scalar off_value=0) "
    "-> Tensor": _one_hot,
    "npu_scatter(Tensor self, Tensor indices, Tensor updates, int dim) -> Tensor": first,
    "npu_masked_fill_range(Tensor self, Tensor start, Tensor end, Tensor value, int axis=-1) -> Tensor": first,
    "npu_sort_v2(Tensor self, int dim=-1, bool descending=False) -> Tensor": first,
    "npu_max.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)": _extreme,
    "npu_min.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)": _extreme,
    "copy_memory_(Tensor(a!) self, Tensor src, bool non_blocking=False) -> Tensor(a!)": first,
    "one_(Tensor(a!) self) -> Tensor(a!)": first,
    "npu_alloc_float_status(Tensor self) -> Tensor": lambda c: floats(c.self, 8),
}

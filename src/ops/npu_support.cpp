// The arguments of torch_npu's fused operators, from their manuals. One with several modes has the dtypes of them all.
#include "ops/support.h"

namespace foothill {
namespace {

using enum DType;
using enum Strides;

constexpr DTypes kHalves = dtypes(float16, bfloat16);
constexpr DTypes kFloats = kHalves | dtypes(float32);
constexpr DTypes kPacked = dtypes(int64, uint64);  // a scale from npu_trans_quant_param
constexpr DTypes kFlags = dtypes(boolean, int8, uint8);

constexpr std::string_view kInference = "npu_fused_infer_attention_score npu_fused_infer_attention_score_v2";
constexpr std::string_view kDeltaRule = "npu_chunk_gated_delta_rule";
constexpr std::string_view kPrompt = "npu_prompt_flash_attention";
constexpr std::string_view kIncremental = "npu_incre_flash_attention";

struct Line {
  std::string_view ops;
  std::string_view arguments;
  DTypes dtypes = kAnyDType;
  Strides strides = any;
  bool is_required = false;
};

// A float32 query has a rule of its own, in its operator's row.
constexpr Line kLines[]{
    {kInference, "query", kFloats, listed_contiguous},
    {kInference, "key value", kFloats | dtypes(int8, int32), contiguous},
    {kInference, "key_rope", kFloats, contiguous},
    {kInference, "query_rope", kFloats, listed_contiguous},
    {kInference, "pse_shift", kHalves, listed_contiguous},
    {kInference, "atten_mask", kFlags, listed_contiguous},
    {kInference, "block_table", dtypes(int32)},
    {kPrompt, "query key value", kFloats | dtypes(int8), listed_contiguous},
    {kPrompt, "pse_shift", kHalves, listed_contiguous},
    {kPrompt, "atten_mask", kFlags, listed_contiguous},
    {kIncremental, "query", kFloats},
    {kIncremental, "key value", kFloats | dtypes(int8)},
    {kIncremental, "pse_shift", kHalves},
    {kIncremental, "atten_mask", kFlags},
    {kIncremental, "block_table", dtypes(int32)},
    {"npu_fusion_attention", "query key value pse", kFloats},
    {"npu_fusion_attention", "atten_mask", dtypes(boolean, uint8)},
    {kDeltaRule, "query key value beta", dtypes(bfloat16), any, true},
    {kDeltaRule, "initial_state", dtypes(bfloat16, float32), any, true},
    {kDeltaRule, "actual_seq_lengths", dtypes(int32), any, true},
    {kDeltaRule, "g", dtypes(float32)},

    {"npu_quant_matmul", "x1 x2", dtypes(int8, int32)},
    {"npu_quant_matmul", "scale", dtypes(bfloat16, float32) | kPacked, any, true},
    {"npu_quant_matmul", "offset", dtypes(float16, float32)},
    {"npu_quant_matmul", "pertoken_scale", dtypes(float32)},
    {"npu_quant_matmul", "bias", kFloats | dtypes(int32)},
    {"npu_weight_quant_batchmatmul", "x", kHalves},
    {"npu_weight_quant_batchmatmul", "weight", dtypes(int8, int32)},
    {"npu_weight_quant_batchmatmul", "antiquant_scale", kHalves | kPacked | dtypes(int8), any, true},
    {"npu_weight_quant_batchmatmul", "antiquant_offset", kHalves | dtypes(int32, int64)},
    {"npu_weight_quant_batchmatmul", "quant_scale quant_offset", kPacked | dtypes(float32)},
    {"npu_weight_quant_batchmatmul", "bias", kFloats, listed_contiguous},
    {"npu_transpose_batchmatmul", "input weight bias", kFloats},
    {"npu_grouped_matmul", "per_token_scale", dtypes(float32)},
    {"npu_grouped_matmul", "group_list", dtypes(int64)},

    {"npu_rms_norm npu_gemma_rms_norm npu_add_rms_norm", "self x1 x2 gamma", kFloats, any, true},
    {"npu_swiglu", "self", kFloats, listed_contiguous},
    {"npu_gelu npu_fast_gelu npu_geglu", "self", kFloats},
    {"npu_rotary_mul", "self r1 r2 rotate", kFloats},
    {"npu_interleave_rope", "x cos sin", kHalves, listed_contiguous},

    {"npu_dynamic_quant", "input smooth_scales", kHalves},
    {"npu_dynamic_quant", "group_index", dtypes(int32)},
    {"npu_quantize", "self scales", kFloats},
    {"npu_quantize", "zero_points", kFloats | dtypes(uint8, int8, int32)},
    {"npu_trans_quant_param", "scale offset", dtypes(float32), listed_contiguous},

    {"npu_moe_gating_top_k_softmax", "x", kFloats},
    {"npu_moe_gating_top_k_softmax", "finished", dtypes(boolean)},
    {"npu_moe_init_routing_v2", "x", kFloats | dtypes(int8)},
    {"npu_moe_init_routing_v2", "expert_idx", dtypes(int32)},
    {"npu_moe_init_routing_v2", "scale offset", dtypes(float32)},
    {"npu_top_k_top_p", "logits p", kFloats},
    {"npu_top_k_top_p", "k", dtypes(int32)},

    {"npu_scatter_nd_update", "self updates", kFloats | dtypes(boolean, int8, int64)},
    {"npu_scatter_nd_update", "indices", dtypes(int32, int64)},
    {"npu_scatter_pa_kv_cache", "key", kFloats | dtypes(uint8, int8, int16, int32, uint16, uint32) | kFloat8s},
    {"npu_scatter_pa_kv_cache", "slot_mapping", dtypes(int32, int64)},
};

}  // namespace

std::vector<Demand> demands_of(const Op& op) {
  std::vector<Demand> found;
  if (!op.name.starts_with("npu::")) return found;
  for (const Line& line : kLines) {
    if (!listed(line.ops, base_name(op.name))) continue;
    for (int position = 0; position < std::ssize(op.arguments); ++position) {
      if (listed(line.arguments, op.arguments[position]))
        found.push_back({position, line.dtypes, line.strides, line.is_required});
    }
  }
  return found;
}

}  // namespace foothill

// Routing tokens to experts and back.
#include "ops/fused/family.h"

namespace foothill::fused {
namespace {

constexpr OpRow kRows[]{
    {.names = "npu::npu_moe_gating_top_k", .formula = &kGating},
    {.names = "npu::npu_moe_gating_top_k_backward", .formula = &kGating},
    {.names = "npu::npu_moe_gating_top_k_softmax", .formula = &kGating},
    {.names = "npu::npu_moe_gating_top_k_softmax_v2", .formula = &kGating},

    {.names = "npu::npu_moe_init_routing", .formula = &kRouting},
    {.names = "npu::npu_moe_init_routing_v2", .formula = &kRouting},
    {.names = "npu::npu_moe_init_routing_quant", .formula = &kRouting},
    {.names = "npu::npu_moe_compute_expert_tokens", .formula = &kRouting},
    {.names = "npu::npu_moe_re_routing", .formula = &kRouting},
    {.names = "npu::npu_moe_finalize_routing", .formula = &kRouting},
    {.names = "npu::npu_grouped_matmul_finalize_routing", .formula = &kGroupedMatmul},

    {.names = "npu::npu_moe_token_permute", .formula = &kRouting},
    {.names = "npu::npu_moe_token_permute_grad", .formula = &kRouting},
    {.names = "npu::npu_moe_token_unpermute", .formula = &kRouting},
    {.names = "npu::npu_moe_token_unpermute_grad", .formula = &kRouting},

    {.names = "npu::npu_moe_token_permute_with_routing_map", .formula = &kRouting},
    {.names = "npu::npu_moe_token_permute_with_routing_map_grad", .formula = &kRouting},
    {.names = "npu::npu_moe_token_unpermute_with_routing_map", .formula = &kRouting},
    {.names = "npu::_npu_moe_token_unpermute_with_routing_map", .formula = &kRouting},
    {.names = "npu::npu_moe_token_unpermute_with_routing_map_grad", .formula = &kRouting},
};

constexpr std::string_view kGates = "npu_moe_gating_top_k npu_moe_gating_top_k_softmax npu_moe_gating_top_k_softmax_v2";
constexpr std::string_view kInits = "npu_moe_init_routing npu_moe_init_routing_v2 npu_moe_init_routing_quant";
constexpr std::string_view kFinalProduct = "npu_grouped_matmul_finalize_routing";
constexpr std::string_view kMapped = "npu_moe_token_permute_with_routing_map npu_moe_token_unpermute_with_routing_map";

constexpr Takes kTakes[]{
    {kGates, "x bias", kFloats},
    {kGates, "finished", dtypes(boolean)},
    {kGates, "input_ids tid2eid", dtypes(int32, int64)},

    {"npu_moe_init_routing npu_moe_init_routing_quant", "x", kFloats},
    {"npu_moe_init_routing_v2", "x", kFloats | dtypes(int8)},
    {kInits, "row_idx expert_idx", dtypes(int32)},
    {kInits, "scale offset", dtypes(float32)},
    {"npu_moe_compute_expert_tokens", "sorted_expert_for_source_row", dtypes(int32)},
    {"npu_moe_re_routing", "tokens", kHalves | dtypes(int8)},
    {"npu_moe_re_routing", "expert_token_num_per_rank", dtypes(int32, int64)},
    {"npu_moe_re_routing", "per_token_scales", dtypes(float32)},
    {"npu_moe_finalize_routing", "expanded_permuted_rows skip1 skip2 bias scales", kFloats},
    {"npu_moe_finalize_routing", "expanded_src_to_dst_row export_for_source_row", dtypes(int32)},
    {kFinalProduct, "x", dtypes(int8)},
    {kFinalProduct, "w", dtypes(int8, int32)},
    {kFinalProduct, "group_list", dtypes(int64)},
    {kFinalProduct, "scale", dtypes(bfloat16, float32) | kPacked},
    {kFinalProduct, "offset pertoken_scale logit", dtypes(float32)},
    {kFinalProduct, "shared_input", dtypes(bfloat16)},
    {kFinalProduct, "row_index", dtypes(int32, int64)},

    {kMapped, "tokens permuted_tokens probs", kFloats},
    {kMapped, "routing_map", dtypes(boolean, int8)},
    {kMapped, "sorted_indices", dtypes(int32)},
};

}  // namespace

Family experts() { return {kRows, kTakes}; }

}  // namespace foothill::fused

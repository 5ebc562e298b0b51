// Dense attention.
#include "ops/fused/family.h"

namespace foothill::fused {
namespace {

constexpr Limit kHalvesOnly{"attention-dtype", dtypes(DType::float32)};

constexpr std::string_view kInference = "npu_fused_infer_attention_score npu_fused_infer_attention_score_v2";
constexpr std::string_view kPrompt = "npu_prompt_flash_attention";
constexpr std::string_view kIncremental = "npu_incre_flash_attention";
constexpr std::string_view kTraining = "npu_fusion_attention npu_fusion_attention_v2 npu_fusion_attention_v3";
constexpr std::string_view kOnHost = "actual_seq_qlen actual_seq_kvlen seed offset";

constexpr OpRow kRows[]{
    {.names = "npu::npu_fusion_attention", .formula = &kAttention},
    {.names = "npu::npu_fusion_attention_grad", .formula = &kAttentionBackward},
    {.names = "npu::npu_fusion_attention_v2", .formula = &kAttention},
    {.names = "npu::npu_fusion_attention_grad_v2", .formula = &kAttentionBackward},
    {.names = "npu::npu_fusion_attention_v3", .formula = &kAttention, .host_arguments = kOnHost},
    {.names = "npu::npu_fusion_attention_grad_v3", .formula = &kAttentionBackward, .host_arguments = kOnHost},
    {.names = "npu::_npu_fusion_attention_v3_get_max_workspace", .traits = kFree},
    {.names = "npu::_npu_fusion_attention_grad_v3_get_max_workspace", .traits = kFree},
    {.names = "npu::_npu_fusion_attention_v3_infer_output", .traits = kFree},
    {.names = "npu::_npu_fusion_attention_grad_v3_infer_output", .traits = kFree},
    {.names = "npu::_npu_dropout_gen_mask", .formula = &kRandom},
    {.names = "npu::npu_dropout_gen_mask", .traits = kInParts},

    {.names = "npu::npu_fused_infer_attention_score", .formula = &kAttention, .limits = {kHalvesOnly}},
    {.names = "npu::npu_fused_infer_attention_score_v2", .formula = &kAttention, .limits = {kHalvesOnly}},
    {.names = "npu::_npu_fused_infer_attention_score_get_max_workspace", .traits = kFree},
    {.names = "npu::_npu_fused_infer_attention_score_v2_get_max_workspace", .traits = kFree},
    {.names = "npu::_npu_fused_infer_attention_score_infer_output", .traits = kFree},
    {.names = "npu::_npu_fused_infer_attention_score_v2_infer_output", .traits = kFree},
    {.names = "npu::npu_prompt_flash_attention", .formula = &kAttention, .limits = {kHalvesOnly}},
    {.names = "npu::npu_incre_flash_attention", .formula = &kAttention, .limits = {kHalvesOnly}},

    {.names = "npu::npu_block_sparse_attention", .formula = &kBlockSparseAttention},
    {.names = "npu::npu_block_sparse_attention_backward", .formula = &kAttentionBackward},
    {.names = "npu::npu_attention_update", .formula = &kSoftmax},
    {.names = "npu::npu_ring_attention_update", .formula = &kSoftmax, .host_arguments = kOnHost},
};

constexpr Takes kTakes[]{
    {kInference, "query", kFloats | dtypes(int8), listed_contiguous},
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
    {kTraining, "query key value pse", kFloats},
    {kTraining, "atten_mask", dtypes(boolean, uint8)},
    {kTraining, "sink", dtypes(float32)},
    {"npu_block_sparse_attention", "query key value", kHalves},
    {"npu_attention_update", "lse", dtypes(float32)},
    {"npu_attention_update", "local_out", kFloats},
};

}  // namespace

Family attention() { return {kRows, kTakes}; }

}  // namespace foothill::fused

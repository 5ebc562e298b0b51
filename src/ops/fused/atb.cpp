// The operators of the vendor's Ascend Transformer Boost library.
#include "ops/fused/family.h"

namespace foothill::fused {
namespace {

constexpr OpRow attention_row(std::string_view name) {
  return {.names = name,
          .formula = &kAttention,
          .host_arguments = "context_lens seq_len seqlen",
          .traits = kOverwrites,
          .limits = {Limit{"attention-dtype", dtypes(float32)}}};
}

constexpr OpRow kRows[]{
    attention_row("atb::_npu_paged_attention"),
    attention_row("atb::_npu_paged_attention_v2"),
    attention_row("atb::_npu_paged_attention_mla"),
    attention_row("atb::_npu_paged_attention_splitfuse"),
    attention_row("atb::_npu_paged_attention_splitfuse_v2"),
    attention_row("atb::_npu_flash_attention"),
    attention_row("atb::_npu_flash_attention_v2"),
    attention_row("atb::_npu_flash_attention_v3"),
    attention_row("atb::_npu_flash_attention_unpad"),
    attention_row("atb::_npu_flash_attention_unpad_v2"),
    attention_row("atb::_npu_flash_attention_qlens"),
    attention_row("atb::_npu_flash_attention_prefix_v2"),
    attention_row("atb::npu_self_attention_prefix_encoder"),
    attention_row("atb::npu_multi_head_latent_attention"),
    attention_row("atb::npu_ring_mla"),
    {.names = "atb::_npu_paged_attention_get_workspace", .traits = kFree},
    {.names = "atb::_npu_paged_attention_v2_get_workspace", .traits = kFree},
    {.names = "atb::_npu_multi_head_latent_attention_get_workspace", .traits = kFree},

    {.names = "atb::_npu_reshape_and_cache", .formula = &kCacheWrite, .traits = kOverwrites},
    {.names = "atb::_npu_reshape_and_cache_siso", .formula = &kCacheWrite, .traits = kOverwrites},
    {.names = "atb::npu_paged_cache_load", .formula = &kMovement},
    {.names = "atb::_npu_rotary_embedding", .formula = &kRotary},
    {.names = "atb::_npu_matmul_add_fp32", .formula = &kFusedMatmul},
    {.names = "atb::_npu_group_topk", .formula = &kGating, .hidden_writes = "self"},
};

}  // namespace

Family atb() { return {kRows, {}}; }

}  // namespace foothill::fused

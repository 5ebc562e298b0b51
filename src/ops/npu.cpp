// torch_npu's fused operators, and foothill's own in that namespace.
#include "ops/rows.h"

namespace foothill {
namespace {

using namespace formulas;
using namespace trait;

constexpr Limit kHalvesOnly{"attention-dtype", dtypes(DType::float32)};

constexpr OpRow kRows[]{
    {.names = "npu::npu_fusion_attention", .formula = &kAttention},
    {.names = "npu::npu_fusion_attention_grad", .formula = &kAttentionBackward},
    {.names = "npu::npu_fused_infer_attention_score", .formula = &kAttention, .limits = {kHalvesOnly}},
    {.names = "npu::npu_fused_infer_attention_score_v2", .formula = &kAttention, .limits = {kHalvesOnly}},
    {.names = "npu::_npu_fused_infer_attention_score_get_max_workspace", .traits = kFree},
    {.names = "npu::_npu_fused_infer_attention_score_v2_get_max_workspace", .traits = kFree},
    {.names = "npu::npu_prompt_flash_attention", .formula = &kAttention, .limits = {kHalvesOnly}},
    {.names = "npu::npu_incre_flash_attention", .formula = &kAttention, .limits = {kHalvesOnly}},
    {.names = "npu::npu_chunk_gated_delta_rule", .formula = &kDeltaRule},

    {.names = "npu::npu_quant_matmul", .formula = &kFusedMatmul},
    {.names = "npu::npu_weight_quant_batchmatmul", .formula = &kFusedMatmul},
    {.names = "npu::npu_transpose_batchmatmul", .formula = &kFusedMatmul},
    {.names = "npu::npu_grouped_matmul", .formula = &kGroupedMatmul},

    {.names = "npu::npu_rms_norm", .formula = &kRmsNorm, .kernels = "RmsNorm"},
    {.names = "npu::npu_add_rms_norm", .formula = &kRmsNorm, .kernels = "AddRmsNorm AddRmsNormBias"},
    {.names = "npu::npu_gemma_rms_norm", .formula = &kRmsNorm},
    {.names = "npu::npu_rms_norm_backward", .formula = &kNormBackward, .kernels = "RmsNormGrad"},

    {.names = "npu::npu_swiglu", .formula = &kGatedActivation, .kernels = "SwiGlu"},
    {.names = "npu::npu_swiglu_pair", .formula = &kActivation},
    {.names = "npu::npu_swiglu_backward", .formula = &kActivation},
    {.names = "npu::npu_geglu", .formula = &kGatedActivation},
    {.names = "npu::npu_geglu_grad", .formula = &kActivation},
    {.names = "npu::npu_gelu", .formula = &kActivation},
    {.names = "npu::npu_gelu_backward", .formula = &kActivation},
    {.names = "npu::npu_fast_gelu", .formula = &kActivation, .kernels = "FastGelu"},
    {.names = "npu::npu_fast_gelu_backward", .formula = &kActivation},

    {.names = "npu::npu_rotary_mul", .formula = &kRotary, .kernels = "RotaryMul RotaryPositionEmbedding"},
    {.names = "npu::npu_rotary_mul_backward", .formula = &kRotary},
    {.names = "npu::npu_interleave_rope", .formula = &kRotary},
    {.names = "npu::npu_apply_rotary_pos_emb",
     .formula = &kRotary,
     .kernels = "ApplyRotaryPosEmb",
     .hidden_writes = "query key"},

    {.names = "npu::npu_dynamic_quant", .formula = &kDynamicQuantise, .kernels = "DynamicQuant"},
    {.names = "npu::npu_quantize", .formula = &kQuantise, .kernels = "AscendQuantV2 Quantize"},
    {.names = "npu::npu_trans_quant_param"},

    {.names = "npu::npu_moe_gating_top_k_softmax",
     .formula = &kGating,
     .kernels = "MoeGatingTopK MoeGatingTopKSoftmax"},
    {.names = "npu::npu_moe_init_routing_v2",
     .formula = &kRouting,
     .kernels = "MoeInitRouting MoeInitRoutingV2 MoeInitRoutingV3"},
    {.names = "npu::npu_moe_token_permute", .formula = &kRouting, .kernels = "MoeTokenPermute"},
    {.names = "npu::npu_moe_token_unpermute", .formula = &kRouting, .kernels = "MoeTokenUnpermute"},
    {.names = "npu::npu_moe_token_unpermute_grad", .formula = &kRouting},
    {.names = "npu::npu_top_k_top_p", .formula = &kSort},

    {.names = "npu::npu_scatter_nd_update", .formula = &kMovement, .traits = kOverwrites},
    {.names = "npu::npu_scatter_pa_kv_cache", .formula = &kMovement, .traits = kOverwrites},
    {.names = "npu::npu_confusion_transpose", .formula = &kMovement},
    {.names = "npu::npu_dtype_cast", .traits = kInParts},
    {.names = "npu::npu_format_cast", .traits = kInParts},

    // Only a model's step has these so far. No program can call them.
    {.names = "npu::npu_dequant_swiglu_quant", .formula = &kQuantisedActivation},
    {.names = "npu::gated_rms_norm", .formula = &kGatedRmsNorm},

    // Nor are these operators of PyTorch's.
    {.names = "npu::tile_kernel", .formula = &kTileKernel},
    {.names = "npu::graph_task_update", .formula = &kSleep},
    {.names = "npu::_sleep", .formula = &kSleep},
};

}  // namespace

std::span<const OpRow> npu_rows() { return kRows; }

}  // namespace foothill

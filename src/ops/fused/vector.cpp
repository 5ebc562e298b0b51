// Norms, activations, rotary embeddings and sampling.
#include "ops/fused/family.h"

namespace foothill::fused {
namespace {

constexpr OpRow kRows[]{
    {.names = "npu::npu_rms_norm", .formula = &kRmsNorm},
    {.names = "npu::npu_add_rms_norm", .formula = &kRmsNorm},
    {.names = "npu::npu_gemma_rms_norm", .formula = &kRmsNorm},
    {.names = "npu::npu_rms_norm_backward", .formula = &kNormBackward},
    {.names = "npu::npu_add_rms_norm_cast", .formula = &kRmsNorm},
    {.names = "npu::npu_layer_norm_eval", .formula = &kLayerNorm},
    {.names = "npu::npu_add_layer_norm", .formula = &kLayerNorm},
    {.names = "npu::npu_add_layer_norm_backward", .formula = &kNormBackward},
    {.names = "npu::npu_scaled_masked_softmax", .formula = &kSoftmax},
    {.names = "npu::npu_scaled_masked_softmax_backward", .formula = &kSoftmax},
    {.names = "npu::npu_clipped_swiglu", .formula = &kGatedActivation},
    {.names = "npu::npu_gelu_mul", .formula = &kGatedActivation},
    {.names = "npu::npu_silu", .formula = &kActivation},
    {.names = "npu::npu_silu_backward", .formula = &kActivation},
    {.names = "npu::fast_gelu", .formula = &kPolynomial},
    {.names = "npu::npu_swiglu", .formula = &kGatedActivation},
    {.names = "npu::npu_swiglu_pair", .formula = &kActivation},
    {.names = "npu::npu_swiglu_backward", .formula = &kActivation},
    {.names = "npu::npu_geglu", .formula = &kGatedActivation},
    {.names = "npu::npu_geglu_grad", .formula = &kActivation},
    {.names = "npu::npu_gelu", .formula = &kPolynomial},
    {.names = "npu::npu_gelu_backward", .formula = &kPolynomial},
    {.names = "npu::npu_fast_gelu", .formula = &kPolynomial},
    {.names = "npu::npu_fast_gelu_backward", .formula = &kPolynomial},
    {.names = "npu::npu_rotary_mul", .formula = &kRotary},
    {.names = "npu::npu_rotary_mul_backward", .formula = &kRotary},
    {.names = "npu::npu_interleave_rope", .formula = &kRotary},
    {.names = "npu::npu_apply_rotary_pos_emb", .formula = &kRotary, .hidden_writes = "query key"},
    {.names = "npu::npu_top_k_top_p", .formula = &kSort},
};

constexpr Takes kTakes[]{
    {"npu_rms_norm npu_gemma_rms_norm npu_add_rms_norm", "self x1 x2 gamma", kFloats, any, true},
    {"npu_swiglu", "self", kFloats, listed_contiguous},
    {"npu_gelu npu_fast_gelu fast_gelu npu_geglu npu_gelu_mul npu_silu", "self input", kFloats},
    {"npu_add_rms_norm_cast", "x1 x2 gamma", kHalves},
    {"npu_clipped_swiglu npu_scaled_masked_softmax", "x", kFloats},
    {"npu_clipped_swiglu", "group_index", dtypes(int64)},
    {"npu_scaled_masked_softmax", "mask", dtypes(boolean)},
    {"npu_rotary_mul", "self r1 r2 rotate", kFloats},
    {"npu_interleave_rope", "x cos sin", kHalves, listed_contiguous},
    {"npu_top_k_top_p", "logits p", kFloats},
    {"npu_top_k_top_p", "k", dtypes(int32)},
};

}  // namespace

Family vector() { return {kRows, kTakes}; }

}  // namespace foothill::fused

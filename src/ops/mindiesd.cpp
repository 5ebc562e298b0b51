// MindIE-SD's operators.
#include "ops/rows.h"

namespace foothill {
namespace {

using namespace formulas;

constexpr OpRow kRows[]{
    {.names = "mindiesd::la", .formula = &kLaserAttention},
    {.names = "mindiesd::la_preprocess", .formula = &kMovement},
    {.names = "mindiesd::rainfusionattention", .formula = &kBlockSparseAttention},
    {.names = "mindiesd::block_sparse_attention", .formula = &kBlockSparseAttention},
    {.names = "mindiesd::ada_block_sparse_attention", .formula = &kBlockSparseAttention},
    {.names = "mindiesd::eagle_quant_block_sparse_attention", .formula = &kBlockSparseAttention},
    {.names = "mindiesd::triton_sparse_attention", .formula = &kBlockSparseAttention},
    {.names = "mindiesd::fused_infer_attention_score_v2", .formula = &kAttention},
    {.names = "mindiesd::sparse_block_estimate", .formula = &kFusedMatmul},
    {.names = "mindiesd::adaln", .formula = &kModulatedNorm},
    {.names = "mindiesd::adaln_v2", .formula = &kModulatedNorm},
    {.names = "mindiesd::layernorm", .formula = &kLayerNorm},
    {.names = "mindiesd::muls_add"},
    {.names = "mindiesd::residual_gate_add"},
    {.names = "mindiesd::scale_shift"},
    {.names = "mindiesd::gather_scale_shift"},
    {.names = "mindiesd::gather_residual_gate"},
    {.names = "mindiesd::swiglu", .formula = &kGatedActivation},
    {.names = "mindiesd::frequency_regulator", .traits = trait::kInParts},
};

}  // namespace

std::span<const OpRow> mindiesd_rows() { return kRows; }

}  // namespace foothill

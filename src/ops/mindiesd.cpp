// MindIE-SD's operators.
#include "ops/rows.h"

namespace foothill {
namespace {

using namespace formulas;

constexpr OpRow kRows[]{
    {.names = "mindiesd::la", .formula = &kAttention},
    {.names = "mindiesd::la_preprocess", .formula = &kMovement},
    {.names = "mindiesd::rainfusionattention", .formula = &kAttention},
    {.names = "mindiesd::block_sparse_attention", .formula = &kAttention},
    {.names = "mindiesd::ada_block_sparse_attention", .formula = &kAttention},
    {.names = "mindiesd::sparse_block_estimate", .formula = &kFusedMatmul},
    {.names = "mindiesd::adaln", .formula = &kModulatedNorm},
    {.names = "mindiesd::adaln_v2", .formula = &kModulatedNorm},
    {.names = "mindiesd::layernorm", .formula = &kLayerNorm},
    {.names = "mindiesd::muls_add"},
};

}  // namespace

std::span<const OpRow> mindiesd_rows() { return kRows; }

}  // namespace foothill

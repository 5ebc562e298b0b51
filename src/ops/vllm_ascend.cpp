// The operators in vllm-ascend's binary.
#include "ops/rows.h"

namespace foothill {
namespace {

using namespace formulas;

constexpr OpRow kRows[]{
    {.names = "_C_ascend::npu_add_rms_norm_bias", .formula = &kRmsNorm},
    {.names = "_C_ascend::npu_rms_norm_cast", .formula = &kRmsNorm},
    {.names = "_C_ascend::npu_gemma_rms_norm", .formula = &kRmsNorm},
    {.names = "_C_ascend::npu_rms_norm_dynamic_quant", .formula = &kQuantisedNorm},
    {.names = "_C_ascend::npu_dequant_swiglu_quant", .formula = &kQuantisedActivation},
    {.names = "_C_ascend::grouped_matmul_swiglu_quant", .formula = &kGroupedMatmul},
    {.names = "_C_ascend::grouped_matmul_swiglu_quant_weight_nz", .formula = &kGroupedMatmul},
    {.names = "_C_ascend::grouped_matmul_swiglu_quant_weight_nz_tensor_list", .formula = &kGroupedMatmul},
    {.names = "_C_ascend::grouped_matmul_swiglu_quant_v2", .formula = &kGroupedMatmul},
    {.names = "_C_ascend::npu_scatter_nd_update_sk", .formula = &kCacheWrite, .traits = trait::kOverwrites},
    {.names = "_C_ascend::device_print", .traits = trait::kInParts},
    {.names = "_C_ascend::device_print_tensor"},
    {.names = "_C_ascend::get_physical_device_id", .traits = trait::kFree},
};

}  // namespace

std::span<const OpRow> vllm_ascend_rows() { return kRows; }

}  // namespace foothill

// Quantisation, casts, and products with scales or groups.
#include "ops/fused/family.h"

namespace foothill::fused {
namespace {

constexpr OpRow kRows[]{
    {.names = "npu::npu_quant_matmul", .formula = &kFusedMatmul},
    {.names = "npu::npu_weight_quant_batchmatmul", .formula = &kFusedMatmul},
    {.names = "npu::npu_transpose_batchmatmul", .formula = &kFusedMatmul},
    {.names = "npu::npu_transpose_quant_batchmatmul", .formula = &kFusedMatmul, .limits = {kSmallFloats}},
    {.names = "npu::npu_quant_matmul_dequant", .formula = &kFusedMatmul},
    {.names = "npu::npu_dual_level_quant_matmul", .formula = &kFusedMatmul, .limits = {kSmallFloats}},
    {.names = "npu::npu_grouped_matmul", .formula = &kGroupedMatmul},
    {.names = "npu::npu_grouped_matmul_add", .formula = &kGroupedMatmul},
    {.names = "npu::npu_grouped_matmul_swiglu_quant", .formula = &kGroupedMatmul},
    {.names = "npu::npu_grouped_matmul_swiglu_quant_v2", .formula = &kGroupedMatmul},
    {.names = "npu::npu_quant_grouped_matmul_dequant", .formula = &kGroupedMatmul},
    {.names = "npu::npu_add_quant_gmm", .formula = &kGroupedMatmul, .limits = {kSmallFloats}},
    {.names = "npu::npu_kronecker_quant", .formula = &kFusedMatmul},

    {.names = "npu::npu_dynamic_quant", .formula = &kDynamicQuantise},
    {.names = "npu::npu_dynamic_quant_asymmetric", .formula = &kDynamicQuantise},
    {.names = "npu::npu_dynamic_block_quant", .formula = &kDynamicQuantise},
    {.names = "npu::npu_quantize", .formula = &kQuantise},
    {.names = "npu::npu_anti_quant", .formula = &kQuantise},
    {.names = "npu::npu_trans_quant_param"},
    {.names = "npu::npu_convert_weight_to_int4pack"},
    {.names = "npu::npu_dynamic_mx_quant", .formula = &kDynamicQuantise, .limits = {kSmallFloats}},
    {.names = "npu::npu_dynamic_mx_quant_with_dual_axis", .formula = &kDynamicQuantise, .limits = {kSmallFloats}},
    {.names = "npu::npu_dynamic_block_mx_quant", .formula = &kDynamicQuantise, .limits = {kSmallFloats}},
    {.names = "npu::npu_dynamic_dual_level_mx_quant", .formula = &kDynamicQuantise, .limits = {kSmallFloats}},
    {.names = "npu::npu_grouped_dynamic_mx_quant", .formula = &kDynamicQuantise, .limits = {kSmallFloats}},
    {.names = "npu::npu_anti_mx_quant", .formula = &kQuantise, .limits = {kSmallFloats}},

    {.names = "npu::npu_dequant_swiglu_quant", .formula = &kQuantisedActivation},
    {.names = "npu::npu_swiglu_quant", .formula = &kQuantisedActivation},
    {.names = "npu::npu_swiglu_mx_quant", .formula = &kQuantisedActivation, .limits = {kSmallFloats}},
    {.names = "npu::npu_rms_norm_quant", .formula = &kRmsNorm},
    {.names = "npu::npu_add_rms_norm_quant", .formula = &kRmsNorm},
    {.names = "npu::npu_add_rms_norm_dynamic_quant", .formula = &kQuantisedNorm},
    {.names = "npu::npu_rms_norm_dynamic_mx_quant", .formula = &kQuantisedNorm, .limits = {kSmallFloats}},
    {.names = "npu::npu_add_rms_norm_dynamic_mx_quant", .formula = &kQuantisedNorm, .limits = {kSmallFloats}},

    {.names = "npu::npu_dtype_cast"},
    {.names = "npu::npu_dtype_cast_backward"},
    {.names = "npu::_npu_dtype_cast"},
    {.names = "npu::npu_format_cast", .traits = kInParts},
    {.names = "npu::_npu_format_cast", .traits = kInParts},
    {.names = "npu::empty_with_format", .traits = kInParts},
    {.names = "npu::get_storage_size", .traits = kFree},
};

constexpr Takes kTakes[]{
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
    {"npu_grouped_matmul_add", "self", dtypes(float32)},
    {"npu_grouped_matmul_add", "x weight", kHalves},
    {"npu_grouped_matmul_swiglu_quant npu_grouped_matmul_swiglu_quant_v2", "x weight", dtypes(int8, int32)},
    {"npu_grouped_matmul_swiglu_quant npu_grouped_matmul_swiglu_quant_v2", "x_scale", dtypes(float32)},
    {"npu_grouped_matmul_swiglu_quant npu_grouped_matmul_swiglu_quant_v2", "group_list", dtypes(int64)},
    {"npu_kronecker_quant", "x kronecker_p1 kronecker_p2", kHalves},

    {"npu_dynamic_quant npu_dynamic_quant_asymmetric", "input smooth_scales", kHalves},
    {"npu_dynamic_quant npu_dynamic_quant_asymmetric", "group_index", dtypes(int32)},
    {"npu_dynamic_block_quant", "x", kHalves},
    {"npu_anti_quant", "x", dtypes(int8, int32)},
    {"npu_anti_quant", "scale offset", dtypes(bfloat16, float32)},
    {"npu_convert_weight_to_int4pack", "weight", dtypes(int32)},
    {"npu_quantize", "self scales", kFloats},
    {"npu_quantize", "zero_points", kFloats | dtypes(uint8, int8, int32)},
    {"npu_trans_quant_param", "scale offset", dtypes(float32), listed_contiguous},

    {"npu_dequant_swiglu_quant", "x", kHalves | dtypes(int32)},
    {"npu_dequant_swiglu_quant", "weight_scale activation_scale", dtypes(float32)},
    {"npu_swiglu_quant npu_rms_norm_quant", "x", kFloats},
    {"npu_add_rms_norm_quant npu_add_rms_norm_dynamic_quant", "x1 x2 gamma", kHalves},
};

}  // namespace

Family quantised() { return {kRows, kTakes}; }

}  // namespace foothill::fused

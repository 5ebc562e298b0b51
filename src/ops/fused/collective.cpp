// Operators with a collective inside.
#include "ops/fused/family.h"

namespace foothill::fused {
namespace {

constexpr OpRow kRows[]{
    {.names = "npu::npu_all_gather_base_mm", .traits = kInParts},
    {.names = "npu::npu_mm_reduce_scatter_base", .traits = kInParts},
    {.names = "npu::npu_mm_all_reduce_base", .traits = kInParts},
    {.names = "npu::npu_alltoallv_gmm", .traits = kInParts},
    {.names = "npu::npu_gmm_alltoallv", .traits = kInParts},
    {.names = "npu::npu_moe_distribute_dispatch", .traits = kInParts},
    {.names = "npu::npu_moe_distribute_dispatch_v2", .traits = kInParts},
    {.names = "npu::npu_moe_distribute_combine", .traits = kInParts},
    {.names = "npu::npu_moe_distribute_combine_v2", .traits = kInParts},
    {.names = "npu::moe_combine_sums", .formula = &kRouting},  // a part of those two, and none of the vendor's
};

}  // namespace

Family collective() { return {kRows, {}}; }

}  // namespace foothill::fused

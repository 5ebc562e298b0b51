#include "ops/fused/family.h"

namespace foothill {
namespace fused {
namespace {

// No program can call these. A model's step, a tile or Triton kernel, a graph and a test of streams make them.
constexpr OpRow kOwnRows[]{
    {.names = "npu::gated_rms_norm", .formula = &kGatedRmsNorm},
    {.names = "npu::tile_*", .formula = &kTileKernel},
    {.names = "npu::triton_*", .formula = &kTritonKernel},
    {.names = "npu::graph_task_update", .formula = &kSleep},
    {.names = "npu::_sleep", .formula = &kSleep},
};

}  // namespace

std::span<const Family> families() {
  static const Family all[]{attention(),  latent(),   quantised(), vector(),      experts(),
                            collective(), training(), atb(),       {kOwnRows, {}}};
  return all;
}

}  // namespace fused

std::vector<Demand> demands_of(const Op& op, const Generation& generation) {
  std::vector<Demand> found;
  if (!op.name.starts_with("npu::") && !op.name.starts_with("atb::")) return found;
  for (const fused::Family& family : fused::families()) {
    for (const fused::Takes& line : family.takes) {
      if (!listed(line.ops, base_name(op.name))) continue;
      const DTypes taken = generation.has_small_floats ? kAnyDType : line.dtypes;
      for (int position = 0; position < std::ssize(op.arguments); ++position) {
        if (listed(line.arguments, op.arguments[position]))
          found.push_back({position, taken, line.strides, line.is_required});
      }
    }
  }
  return found;
}

}  // namespace foothill

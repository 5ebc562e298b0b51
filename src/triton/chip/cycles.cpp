#include "triton/chip/cycles.h"

#include <cmath>

namespace foothill::triton {
namespace {

constexpr double kLoadStartCycles = 50;
constexpr double kStoreStartCycles = 40;
constexpr double kBytesPerCycle = 200 / 1.85;
constexpr double kScatteredElementCycles = 20;  // assumed

}  // namespace

void add_transfer(const Transfer& transfer, Pipes& pipes) {
  if (transfer.lowering == Lowering::elements) {
    const double cycles = kScatteredElementCycles * static_cast<double>(transfer.lanes);
    pipes.serial += cycles;
    pipes.scalar += cycles;
    return;
  }
  if (transfer.runs == 0) return;
  const auto runs = static_cast<double>(transfer.runs);
  const double blocks = std::ceil(static_cast<double>(transfer.bytes) / runs / kBlockBytes) * runs;
  const double starts = transfer.lowering == Lowering::rows ? runs : 1;
  const double moving = blocks * kBlockBytes / kBytesPerCycle;
  if (transfer.writes) pipes.store += starts * kStoreStartCycles + moving;
  if (!transfer.writes || transfer.lowering == Lowering::whole_block) pipes.load += starts * kLoadStartCycles + moving;
}

}  // namespace foothill::triton

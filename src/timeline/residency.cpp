#include "timeline/residency.h"

#include <algorithm>

#include "ops/operands.h"

namespace foothill {
namespace {

// Of L2, what can wait there to be written back. Large activations on a cleared L2 show it.
constexpr double kDirtyShare = 0.45;
constexpr std::size_t kMostBlocks = 1 << 16;

}  // namespace

double Residency::held_share(const Operand& operand, double l2_bytes) const {
  const auto found = blocks_.find(operand.allocation.start);
  if (found == blocks_.end() || admitted_ - found->second.since > l2_bytes) return 0;
  const Held& held = found->second;
  // A new tensor in an old block has its lines, and none of its contents.
  if (operand.use != Use::write && held.allocation != operand.allocation.id) return 0;
  const Footprint& used = operand.footprint;
  const auto common = static_cast<double>(std::min(held.end, used.end()) - std::max(held.start, used.start()));
  return std::max(0.0, common) / static_cast<double>(used.extent());
}

void Residency::follow(const Launch& launch, double l2_bytes, Work& work) {
  const auto is_followed = [](const Operand& each) { return each.place == Place::device && !each.footprint.empty(); };
  double all = 0;
  double moved = 0;
  double fresh = 0;
  double missed = 0;
  for (const Operand& operand : launch.operands) {
    if (!is_followed(operand)) continue;
    // Of a table or a cache, a kernel may touch only a little.
    const double bytes = std::min(work.memory_bytes, formulas::bytes(operand));
    const double absent = bytes * (1 - held_share(operand, l2_bytes));
    all += bytes;
    moved += operand.use == Use::update ? 2 * bytes : bytes;
    fresh += absent;
    if (operand.use != Use::write) missed += absent;
    if (operand.writes()) dirty_ += absent;
  }
  const double written_back = std::max(0.0, dirty_ - kDirtyShare * l2_bytes);
  dirty_ -= written_back;
  admitted_ += fresh;
  work.missed_share = moved > 0 ? (missed + written_back) / moved : 0;
  // Helpers fetch the tensors, and the kernel finds them in L2 if they fit.
  for (Work& helper : work.helpers) helper.missed_share = work.missed_share;
  if (work.kind == Kind::convolution && 2 * all < l2_bytes) work.missed_share = 0;

  // What comes from the host, or from nothing, is taken to go on to memory.
  const auto is_input = [&](const Operand& each) { return is_followed(each) && each.use != Use::write; };
  if (std::ranges::none_of(launch.operands, is_input)) return;
  if (blocks_.size() > kMostBlocks) blocks_.clear();
  for (const Operand& operand : launch.operands) {
    if (!is_followed(operand)) continue;
    Held& held = blocks_[operand.allocation.start];
    const Footprint& used = operand.footprint;
    const bool is_part = held.allocation == operand.allocation.id && admitted_ - held.since <= l2_bytes &&
                         held.start <= used.start() && used.end() <= held.end;
    held = {operand.allocation.id, is_part ? held.start : used.start(), is_part ? held.end : used.end(),
            admitted_ - all};
  }
}

}  // namespace foothill

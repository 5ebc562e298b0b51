#include "launch/footprint.h"

#include <algorithm>

namespace foothill {
namespace {

using Part = Footprint::Part;

bool parts_overlap(const Part& a, const Part& b) {
  if (a.start >= b.start + b.extent || b.start >= a.start + a.extent) return false;
  if (a.period() < b.period()) return parts_overlap(b, a);
  if (a.axes.empty()) return true;

  // With equal periods, row i of a meets row j of b exactly when row i - j meets row 0. That keeps
  // interleaved slices, the common case, to a few steps however long they are.
  const bool in_step = a.period() == b.period();
  const Part target = in_step ? b.row(0) : b;
  const std::int64_t lowest = in_step ? 1 - b.axes[0].count : 0;
  const std::int64_t first = floor_div(target.start - a.start - a.row(0).extent, a.period()) + 1;
  const std::int64_t last = floor_div(target.start + target.extent - 1 - a.start, a.period());
  for (auto i = std::max(first, lowest); i <= std::min(last, a.axes[0].count - 1); ++i) {
    if (parts_overlap(a.row(i), target)) return true;
  }
  return false;
}

}  // namespace

Footprint::Footprint(Address start, int item_bytes, std::span<const std::int64_t> sizes,
                     std::span<const std::int64_t> strides)
    : start_(start) {
  const Shape shape(sizes);
  if (shape.elements() == 0) return;

  std::array<Axis, kMaxDims> sorted{};
  int count = 0;
  for (int dim = 0; dim < shape.rank(); ++dim) {
    if (sizes[dim] == 1 || strides[dim] == 0) continue;
    const Axis axis{sizes[dim], strides[dim] * item_bytes};
    int at = count++;
    for (; at > 0 && sorted[at - 1].stride > axis.stride; --at) sorted[at] = sorted[at - 1];
    sorted[at] = axis;
  }

  run_ = extent_ = item_bytes;
  for (const Axis& axis : std::span(sorted.data(), count)) {
    extent_ += (axis.count - 1) * axis.stride;
    if (rank_ == 0 && axis.stride <= run_) {
      run_ = extent_;
    } else if (rank_ > 0 && axis.stride == axes_[rank_ - 1].count * axes_[rank_ - 1].stride) {
      axes_[rank_ - 1].count *= axis.count;
    } else {
      axes_[rank_++] = axis;
    }
  }
  std::reverse(axes_.begin(), axes_.begin() + rank_);
}

std::int64_t Footprint::bytes() const {
  std::int64_t total = run_;
  for (const Axis& axis : axes()) total *= axis.count;
  return std::min(total, extent_);
}

bool overlap(const Footprint& a, const Footprint& b) {
  if (a.empty() || b.empty()) return false;
  return parts_overlap(a.whole(), b.whole());
}

bool covers(const Footprint& outer, const Footprint& inner) {
  if (outer.contiguous()) return outer.start() <= inner.start() && inner.end() <= outer.end();
  return outer.start() == inner.start() && outer.run() >= inner.run() &&
         std::ranges::equal(outer.axes(), inner.axes(),
                            [](const auto& a, const auto& b) { return a.stride == b.stride && a.count >= b.count; });
}

}  // namespace foothill

#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "launch/shape.h"

namespace foothill {

using Address = std::int64_t;

inline Address address_of(const void* pointer) { return reinterpret_cast<Address>(pointer); }

// NOLINTNEXTLINE(performance-no-int-to-ptr): device addresses are host pointers.
inline char* pointer_to(Address address) { return reinterpret_cast<char*>(address); }

inline std::int64_t floor_div(std::int64_t a, std::int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

// The exact bytes under a strided view: a contiguous run, repeated along axes.
// Column 1 of a 4x3 fp32 matrix at address 0 is {start 4, run 4, axes [{count 4, stride 12}]}.
class Footprint {
 public:
  struct Axis {
    std::int64_t count;
    std::int64_t stride;  // bytes
    bool operator==(const Axis&) const = default;
  };

  // A footprint with its outer axes peeled off. It lasts as long as the footprint does.
  struct Part {
    Address start;
    std::int64_t extent;
    std::span<const Axis> axes;

    std::int64_t period() const { return axes.empty() ? 0 : axes[0].stride; }
    Part row(std::int64_t index) const {
      return {start + index * period(), extent - (axes[0].count - 1) * period(), axes.subspan(1)};
    }
  };

  Footprint() : Footprint(0, 0) {}
  Footprint(Address start, std::int64_t bytes) : start_(start), run_(bytes), extent_(bytes) {}
  // Strides count elements, as PyTorch's do.
  Footprint(Address start, int item_bytes, std::span<const std::int64_t> sizes, std::span<const std::int64_t> strides);

  Address start() const { return start_; }
  Address end() const { return start_ + extent_; }
  std::int64_t extent() const { return extent_; }
  std::int64_t run() const { return run_; }
  bool empty() const { return run_ == 0; }
  bool contiguous() const { return rank_ == 0; }
  // Outermost first.
  std::span<const Axis> axes() const { return {axes_.data(), static_cast<std::size_t>(rank_)}; }
  Part whole() const { return {start_, extent_, axes()}; }
  // The outermost stride, or 0 where contiguous.
  std::int64_t period() const { return contiguous() ? 0 : axes_[0].stride; }
  // The extent of one repetition along the outermost axis.
  std::int64_t row_extent() const { return extent_ - (contiguous() ? 0 : (axes_[0].count - 1) * period()); }
  // Bytes that a kernel has to move; broadcast elements count once.
  std::int64_t bytes() const;

  Footprint shifted(std::int64_t bytes) const {
    Footprint moved = *this;
    moved.start_ += bytes;
    return moved;
  }

  // Calls visit(address) for the start of every run.
  template <typename Visit>
  void each_run(Visit visit) const {
    if (!empty()) visit_runs(start_, 0, visit);
  }

  bool operator==(const Footprint& other) const {
    return start_ == other.start_ && run_ == other.run_ && rank_ == other.rank_ &&
           std::equal(axes_.begin(), axes_.begin() + rank_, other.axes_.begin());
  }

 private:
  template <typename Visit>
  void visit_runs(Address at, int axis, Visit& visit) const {
    if (axis == rank_) return visit(at);
    for (std::int64_t i = 0; i < axes_[axis].count; ++i) visit_runs(at + i * axes_[axis].stride, axis + 1, visit);
  }

  Address start_ = 0;
  std::int64_t run_ = 0;
  std::int64_t extent_ = 0;
  int rank_ = 0;
  std::array<Axis, kMaxDims> axes_;  // left unset past the rank: a launch makes several of these
};

// Whether the two share a byte. Exact.
bool overlap(const Footprint& a, const Footprint& b);

// True only if every byte of `inner` is in `outer`; may say false for strided views that start or step apart.
bool covers(const Footprint& outer, const Footprint& inner);

}  // namespace foothill

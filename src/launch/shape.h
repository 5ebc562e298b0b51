#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include "launch/error.h"

namespace foothill {

// The device's kernels take no more, so a launch never holds more.
inline constexpr int kMaxDims = 8;

class Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<std::int64_t> sizes) : Shape(std::span(sizes.begin(), sizes.size())) {}
  explicit Shape(std::span<const std::int64_t> sizes) : rank_(static_cast<int>(sizes.size())) {
    if (rank_ > kMaxDims) {
      throw Refused("a launch takes at most 8 dimensions, but got " + std::to_string(rank_));
    }
    std::copy(sizes.begin(), sizes.end(), sizes_.begin());
  }

  int rank() const { return rank_; }
  std::span<const std::int64_t> sizes() const { return {sizes_.data(), static_cast<std::size_t>(rank_)}; }

  // Negative dimensions count from the end; one that the shape lacks has size 1, as in broadcasting.
  std::int64_t operator[](int dim) const {
    const int index = dim < 0 ? dim + rank_ : dim;
    return index >= 0 && index < rank_ ? sizes_[index] : 1;
  }

  std::int64_t elements() const {
    std::int64_t product = 1;
    for (const auto size : sizes()) product *= size;
    return product;
  }

 private:
  std::array<std::int64_t, kMaxDims> sizes_{};
  int rank_ = 0;
};

}  // namespace foothill

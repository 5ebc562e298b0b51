#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <iosfwd>

namespace foothill::tile {

using Index = std::int64_t;

inline constexpr int kMaxRank = 6;
// In a static shape, a size that is known only at run time.
inline constexpr Index kDynamic = -1;
inline constexpr Index kMaxElements = (Index{1} << 31) - 1;

constexpr Index ceil_div(Index value, Index unit) { return (value + unit - 1) / unit; }
constexpr Index round_up(Index value, Index unit) { return ceil_div(value, unit) * unit; }

// Sizes, strides or an index. Entries past the rank stay zero.
struct Dims {
  std::array<Index, kMaxRank> values{};
  int rank = 0;

  static Dims filled(int rank, Index value) {
    Dims dims;
    while (dims.rank < rank) dims.push(value);
    return dims;
  }

  Index& operator[](Index axis) { return values[axis]; }
  Index operator[](Index axis) const { return values[axis]; }
  const Index* begin() const { return values.data(); }
  const Index* end() const { return values.data() + rank; }
  void push(Index value) { values[rank++] = value; }
  // A scalar counts as one row of one element.
  Index last() const { return rank > 0 ? values[rank - 1] : 1; }
  Dims with(Index axis, Index value) const {
    Dims changed = *this;
    changed[axis] = value;
    return changed;
  }
  Index elements() const {
    Index product = 1;
    for (const Index size : *this) product *= size;
    return product;
  }
  bool dynamic() const { return std::find(begin(), end(), kDynamic) != end(); }
  bool operator==(const Dims&) const = default;
};

// From `low` up to, but without, `high`.
struct Box {
  Dims low;
  Dims high;

  static Box whole(const Dims& sizes) { return {Dims::filled(sizes.rank, 0), sizes}; }
  static Box at(const Dims& origin, const Dims& sizes) { return whole(sizes).shifted(origin, 1); }

  Dims sizes() const {
    Dims sizes = high;
    for (int axis = 0; axis < low.rank; ++axis) sizes[axis] = std::max<Index>(0, high[axis] - low[axis]);
    return sizes;
  }
  bool meets(const Box& other) const {
    for (int axis = 0; axis < low.rank; ++axis) {
      if (std::max(low[axis], other.low[axis]) >= std::min(high[axis], other.high[axis])) return false;
    }
    return true;
  }
  bool empty() const { return !meets(*this); }
  Box shifted(const Dims& by, Index sign) const {
    Box box = *this;
    for (int axis = 0; axis < low.rank; ++axis) {
      box.low[axis] += sign * by[axis];
      box.high[axis] += sign * by[axis];
    }
    return box;
  }
  Box within(const Box& other) const {
    Box box = *this;
    for (int axis = 0; axis < low.rank; ++axis) {
      box.low[axis] = std::max(low[axis], other.low[axis]);
      box.high[axis] = std::min(high[axis], other.high[axis]);
    }
    return box;
  }
  // The smallest box around both.
  Box joined(const Box& other) const {
    Box box = *this;
    for (int axis = 0; axis < low.rank; ++axis) {
      box.low[axis] = std::min(low[axis], other.low[axis]);
      box.high[axis] = std::max(high[axis], other.high[axis]);
    }
    return box;
  }
  bool operator==(const Box&) const = default;
};

// Steps to the next index in row-major order. False after the last.
inline bool advance(Dims& index, const Dims& sizes) {
  for (int axis = sizes.rank - 1; axis >= 0; --axis) {
    if (++index[axis] < sizes[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

template <typename Visit>
void each_index(const Dims& sizes, Visit visit) {
  if (sizes.elements() == 0) return;
  Dims index = Dims::filled(sizes.rank, 0);
  do visit(index);
  while (advance(index, sizes));
}

// Visits the first index of every line along the axis.
template <typename Visit>
void each_line(const Dims& sizes, Index axis, Visit visit) {
  each_index(sizes.rank > 0 ? sizes.with(axis, std::min<Index>(1, sizes[axis])) : sizes, visit);
}

Dims row_major_strides(const Dims& sizes);

std::ostream& operator<<(std::ostream& out, const Dims& dims);  // [4, ?]
std::ostream& operator<<(std::ostream& out, const Box& box);    // [0:4, 8:16]

}  // namespace foothill::tile

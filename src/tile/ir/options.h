#pragma once

#include <iosfwd>
#include <string_view>
#include <vector>

#include "tile/ir/dims.h"

namespace foothill::tile {

// What is known of an instruction when it is compiled, besides its types. Each operator reads a few. A flag is 0 or 1.
struct Options {
  Index axis = 0;
  Index count = 0;          // to keep, of classes, or of rows in a block
  Index copies = 0;         // a clone or a store, tile by tile through UB
  Index combines_axis = 0;  // a column is broadcast without being expanded
  Index descending = 0;
  Index combine = 0;    // how a scatter does: 0 replaces, 1 adds, 2 multiplies
  Index unordered = 0;  // a store, with other stores
  Index upper = 0;      // triangle
  Index rounding = 0;   // of a cast
  Index saturates = 0;
  Index is_integer = 0;  // a constant, and then which
  Index integer = 0;
  Index transposes_left = 0;  // of a matmul
  Index transposes_right = 0;
  Index has_bias = 0;
  Index has_scales = 0;
  Index has_epilogue = 0;
  Index groups = 0;     // of a convolution
  Index is_normal = 0;  // of random numbers
  Index key = 0;
  Index counter_low = 0;
  Index counter_high = 0;
  Index submits_first = 0;  // of a loop
  Index is_parallel = 0;
  std::vector<Index> unrolls;
  std::vector<Index> axes;    // of a permutation
  std::vector<Index> before;  // the padding of each axis, or of each spatial one
  std::vector<Index> after;
  std::vector<Index> strides;
  std::vector<Index> dilations;

  // These throw std::invalid_argument for a name that is none of the above.
  void set(std::string_view name, Index number);
  void set(std::string_view name, std::vector<Index> numbers);
};

// Those that are set.
std::ostream& operator<<(std::ostream& out, const Options& options);

// The blocks that a matmul moves into L0 and L1.
struct CubeTile {
  Index m0 = 0;
  Index m1 = 0;
  Index k0 = 0;
  Index k1_left = 0;
  Index k1_right = 0;
  Index n0 = 0;
  Index n1 = 0;
  bool splits_k = false;
};

}  // namespace foothill::tile

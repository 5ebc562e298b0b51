#pragma once

#include "tile/ir/ops.h"

namespace foothill::tile {

inline constexpr Index kWidestVector = 16;  // fp32 lanes

inline constexpr float kLargestHalf = 65504;

// As the language numbers them.
enum class Rounding : std::uint8_t { natural, nearest_even, nearest_away, floor, ceil, truncate, odd };

// Rows of an operand, as arithmetic sees them. Strides count elements; either may be 0 to repeat, and `step` is at
// most 1.
struct Lane {
  void* data = nullptr;
  Index row = 0;
  Index step = 1;
};

// Memory that later steps will need: so many bytes for each element that this one computes.
struct Ahead {
  const char* data = nullptr;
  Index bytes = 0;
};

// These take long enough to hide a prefetch behind.
constexpr bool is_slow(Simd op) { return op == Simd::exp || op == Simd::log || op == Simd::tanh; }

struct Rowwise {
  Lane result;
  std::array<Lane, 3> inputs;
  Index rows = 0;
  Index columns = 0;
  std::array<Ahead, 2> ahead;
};

// The interpreter's fp32 kernels, compiled for one instruction set.
struct LaneKernels {
  void (*map)(Simd, const Rowwise&);
  // Each row of the first input becomes one element.
  void (*fold)(Simd, const Rowwise&);
  void (*widen)(const char* from, DType, Index count, float* to);
  void (*narrow)(const float* from, Index count, char* to, DType);
  // To values of FP16 or BF16, or for any other item to whole numbers.
  // A rounding away from zero may give a value just too large for FP16.
  void (*round)(const float* from, Index count, float* to, DType, Rounding);
};

// For the instruction set that kernels() chose.
const LaneKernels& simd();

}  // namespace foothill::tile

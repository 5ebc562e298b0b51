#pragma once

#include "triton/ir/program.h"

// What the steps of a program take. Unless they are marked as assumed, the figures are of the vendor's own model.
namespace foothill::triton {

inline constexpr double kVectorStartCycles = 35;
inline constexpr double kVectorBytes = 256;  // of one step of the vector unit
inline constexpr double kCubeStartCycles = 20 + 30;
inline constexpr double kHandOverCycles =
    7500;  // for a round that goes from cube to vector and back; fitted to one kernel
inline constexpr double kScalarElementCycles = 4;  // assumed
inline constexpr Index kBlockBytes = 32;           // the unit of every copy and buffer

struct Transfer {
  Lowering lowering;
  bool writes;
  Index lanes;  // of the block, masked or not
  Index runs;
  Index bytes;
};

void add_transfer(const Transfer& transfer, Pipes& pipes);

}  // namespace foothill::triton

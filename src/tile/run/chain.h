#pragma once

#include "tile/run/compute.h"

// Runs elementwise operators and reductions of the last axis together, a few rows at a time, so that the values between
// them never leave the first-level cache. Each value is still rounded to its own type.
namespace foothill::tile {

inline constexpr int kLongestChain = 32;

bool is_rowwise(const Program& program, const Instruction& instruction);

// The registers of the results must have their valid sizes, which agree but for the last. Those that outlive the chain
// must have memory too.
void run_chain(const Program& program, std::span<const Instruction> steps, std::span<const Array> registers,
               Parallel parallel);

}  // namespace foothill::tile

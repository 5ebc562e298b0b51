#pragma once

#include "kernels/kernels.h"
#include "tile/ir/program.h"

namespace foothill::tile {

// Contiguous, and of its parameter's type.
struct Argument {
  void* data = nullptr;
  Dims shape;
};

struct Threads {
  Parallel parallel;
  int count;
};

struct Outcome {
  // The elements and valid sizes that were read from tensors, in program order. They decide all control flow.
  std::vector<Index> loads;
  std::vector<Warning> warnings;
};

// Computes a lowered program's values. Throws Mistake.
Outcome interpret(const Program& program, std::span<const Argument> arguments, Threads threads);

}  // namespace foothill::tile

#pragma once

#include "tile/ir/touches.h"
#include "tile/run/arguments.h"

namespace foothill::tile {

struct Outcome {
  // The elements and valid sizes that were read from tensors, in program order. They decide all control flow.
  std::vector<Index> loads;
  std::vector<Warning> warnings;
  std::vector<Touch> by_indices;  // if they were asked for
  Traces traces;
};

// Computes a lowered program's values. Throws Mistake.
Outcome interpret(const Program& program, std::span<const Argument> arguments, Threads threads, bool lists_touches);

}  // namespace foothill::tile

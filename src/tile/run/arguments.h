#pragma once

#include "kernels/kernels.h"
#include "tile/ir/program.h"

// What a launch is given.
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

}  // namespace foothill::tile

#pragma once

#include <map>

#include "kernels/kernels.h"
#include "tile/ir/program.h"

// What a launch is given.
namespace foothill::tile {

// A mark from here on stands for undefined data of the kernel's own making, and a lower one for an argument's.
inline constexpr std::uint8_t kFirstOwnMark = 128;

// Contiguous, and of its parameter's type.
struct Argument {
  void* data = nullptr;
  Dims shape;
  std::uint8_t* marks = nullptr;  // as an Array has them; where set, stores keep them up to date
};

// What became of marked data, for the caller that gave the arguments marks.
struct Traces {
  // An argument's mark, in an index or a run-time integer.
  struct Use {
    std::uint8_t mark;
    std::string what;
  };

  std::map<int, Use> uses;                    // by line
  std::map<std::uint8_t, int> scratch_lines;  // by the mark of unwritten scratch: where it went into an argument
};

struct Threads {
  Parallel parallel;
  int count;
};

}  // namespace foothill::tile

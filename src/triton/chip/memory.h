#pragma once

#include <vector>

#include "launch/generation.h"
#include "triton/passes/passes.h"

// What a kernel needs of a core's own memory, as the vendor's compiler would plan it.
namespace foothill::triton {

enum class Space : std::uint8_t { unified, l1, product };

struct Need {
  struct Live {
    Id value;
    int line;
    Index bytes;
    bool is_scratch;  // of the instruction that gives the value
  };

  Space space;
  Index capacity = 0;
  Index bytes = 0;
  Index least_bytes = 0;    // that any release of the compiler needs
  Index doubled_bytes = 0;  // where loops double the buffers of their loads and stores
  std::vector<Live> peak;   // the largest first
};

// One for each space. It also gives the blocks their cycles, and says which loops overlap their rounds.
std::vector<Need> fit_on_chip(Program& program, const std::vector<Form>& forms, const Buffers& buffers, bool doubles);

}  // namespace foothill::triton

#pragma once

#include "triton/ir/program.h"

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

}  // namespace foothill::triton

#pragma once

#include <cstdint>
#include <string>

namespace foothill {

// A call stack, as the index of its innermost frame. Stacks share their callers' frames.
using Site = std::uint32_t;

inline constexpr Site kNoSite = 0;

struct Frame {
  Site caller = kNoSite;
  std::string file;
  int line = 0;
  std::string function;
};

}  // namespace foothill

#pragma once

#include <cstdint>
#include <vector>

#include "launch/footprint.h"
#include "launch/site.h"

namespace foothill {

struct Op;

// How bytes came to be undefined.
struct Lineage {
  Site origin = kNoSite;
  const Op* op = nullptr;  // that left them so; null for an allocation
  Site mixed = kNoSite;    // where they first spoiled a result together with defined data
};

// The bytes that a launch writes, and that are undefined all the same.
struct Residue {
  struct Run {
    Address start;
    std::int64_t bytes;
  };
  struct Part {
    Address allocation;  // where that starts
    std::vector<Run> runs;
  };

  Lineage lineage;
  std::vector<Part> parts;
};

}  // namespace foothill

#pragma once

#include <cstdint>
#include <unordered_map>

#include "launch/launch.h"
#include "ops/work.h"

namespace foothill {

// What one device's L2 holds, block by block. A block stays until as many bytes as L2 has came in after it.
class Residency {
 public:
  // Gives the work and its helpers the share of their bytes that misses.
  void follow(const Launch& launch, double l2_bytes, Work& work);
  // An idle device has time to write back all that it has changed.
  void rest() { dirty_ = 0; }

 private:
  struct Held {
    std::uint64_t allocation = 0;
    Address start = 0;  // of the part that was last used
    Address end = 0;
    double since = 0;
  };

  double held_share(const Operand& operand, double l2_bytes) const;

  std::unordered_map<Address, Held> blocks_;
  double admitted_ = 0;  // all the bytes that have come in
  double dirty_ = 0;
};

}  // namespace foothill

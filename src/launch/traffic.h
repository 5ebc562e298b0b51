#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace foothill {

enum class Collective : std::uint8_t { all_reduce, all_gather, reduce_scatter, all_to_all, broadcast, send };

// The devices of a group, numbered through the whole job: those of the first server, then those of the next.
using Devices = std::shared_ptr<const std::vector<int>>;

// What devices send each other.
struct Traffic {
  Collective collective = Collective::send;
  double bytes = 0;  // of the whole buffer: an all-gather's output, a reduce-scatter's input
  int ranks = 0;
  int stride = 1;  // between the device numbers of neighbouring ranks, where the members are not given
  Devices members;
  double fused_flops = 0;   // of a product that one kernel works through beside it
  bool is_implied = false;  // of a message: its peer does not run
};

}  // namespace foothill

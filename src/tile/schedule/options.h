#pragma once

#include <cstdint>

namespace foothill::tile {

enum class EarlyLaunch : std::uint8_t { in_graphs, always, never };

// What a kernel asks of the device's runtime. None of it changes a value.
struct RuntimeOptions {
  bool affinity = false;  // a task that becomes ready goes straight to a core of the scheduler that freed it
  bool fairness = false;  // no task waits behind another while some scheduler has an idle core
  int most_schedulers = 7;
  bool same_cluster = true;
  EarlyLaunch early = EarlyLaunch::in_graphs;
  int stitched_roots = 128;
  std::int64_t workspace_bytes = 0;  // if set, this limits stitching in place of the count
  int parallelism = 1;               // iterations of a parallel loop that may be under way at once
};

}  // namespace foothill::tile

#pragma once

#include <array>
#include <string_view>

#include "cost/model.h"
#include "tile/schedule/task_graph.h"

// Plays a task graph on the control CPU, the scheduler threads and the cores. Times are predicted seconds, counted from
// when those CPUs are up.
namespace foothill::tile {

struct Placement {
  double ready = 0;  // when it was known to wait for nothing
  double start = 0;
  double end = 0;
  int core = 0;  // cube cores come first
};

struct CoreUse {
  Index tasks = 0;
  double busy = 0;
  // Its bubbles: the gaps before its tasks.
  double waiting_for_tasks = 0;
  double waiting_for_dispatch = 0;
};

struct Summary {
  double seconds = 0;
  double critical_path = 0;  // through tasks alone, one device task after another
  double work = 0;           // of the busier type of core, if spread evenly
  double memory = 0;         // for the kernel's tensors to pass once
  double cube_flops = 0;
  double vector_ops = 0;
  Index tasks = 0;
  Index simulated_tasks = 0;  // if fewer, times are scaled up by the work of the rest
  Index edges = 0;
  Index device_tasks = 0;
  int schedulers = 0;
  bool is_calibrated = false;
  std::array<double, 2> busy{};  // by Core, summed over cores

  // "compute", "memory" or "dispatch".
  std::string_view limit(double startup) const;
};

struct Schedule {
  Summary summary;
  std::vector<Placement> placements;  // by task
  std::vector<CoreUse> cores;
  std::vector<double> stitched;  // by device task, when the control CPU has built it
};

Schedule simulate(const TaskGraph& graph, const RuntimeOptions& options, const CostModel& costs);

// How a launch finds its stream.
struct Occasion {
  bool in_graph = false;
  double backlog = 0;  // of earlier work
};

// From when the stream is free until the CPUs are up.
double startup_seconds(const RuntimeOptions& options, const Chip& chip, Occasion occasion);

}  // namespace foothill::tile

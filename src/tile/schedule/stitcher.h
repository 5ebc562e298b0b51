#pragma once

#include "tile/schedule/subgraph.h"

namespace foothill::tile {

// Turns subgraphs into tasks, finds what each waits for, and gathers them into device tasks.
class Stitcher {
 public:
  Stitcher(const Program& program, const Course& course, const RuntimeOptions& options, const Chip& chip);

  // Its transfers must have their cuts in place of their axes.
  void add(const Subgraph& subgraph);
  // What follows belongs to another root function.
  void end_root() { in_root_ = false; }
  void submit();
  TaskGraph finish();

  bool in_parallel_loop = false;

 private:
  void make_room(Index tasks);
  void add_tasks(const Subgraph& subgraph);
  void link(const Subgraph& subgraph, const Dims& index);
  void count(const Subgraph& subgraph);
  bool full() const { return graph_.tasks.size() >= kMostTasks || graph_.predecessors.size() >= kMostEdges; }
  std::size_t device_task() const { return graph_.device_tasks.size(); }

  const Program& program_;
  const Course& course_;
  const RuntimeOptions& options_;
  const Chip& chip_;
  TaskGraph graph_;
  std::vector<double> touched_;  // bytes, by argument
  std::vector<TaskId> found_;
  bool in_root_ = false;
  // Of the device task in the making.
  int roots_ = 0;
  Index tasks_ = 0;
  Index workspace_ = 0;
  Index root_workspace_ = 0;  // of its last root
};

}  // namespace foothill::tile

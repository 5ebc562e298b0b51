#pragma once

#include <set>
#include <span>
#include <vector>

#include "launch/chip.h"
#include "ops/work.h"
#include "tile/ir/program.h"
#include "tile/schedule/options.h"

namespace foothill::tile {

using TaskId = std::uint32_t;

// Past either, the rest of a launch is only counted.
inline constexpr std::size_t kMostTasks = 2'000'000;
inline constexpr std::size_t kMostEdges = 16'000'000;

enum class Core : std::uint8_t { cube, vector };

// One call of a leaf function on one core.
struct Task {
  float cycles;
  float argument_bytes;  // that it reads or writes of the kernel's own tensors
  std::uint32_t leaf;
  std::uint32_t edges_end;  // in TaskGraph::predecessors
};

// What the tasks that differ only in their tile share.
struct Leaf {
  Core core;
  const Instruction* first;
  const Instruction* last;
  std::uint32_t root;  // counted within its device task
  TaskId first_task;
};

// Of the tasks that run any operator of a line.
struct LineUse {
  Index tasks = 0;
  Index dependencies = 0;
  std::array<double, 2> cycles{};  // its share of theirs, by Core
};

// What the control CPU stitches together and submits at once. Each waits for the whole of the one before.
struct DeviceTask {
  TaskId end = 0;
  int roots = 0;
};

struct TaskGraph {
  std::vector<Task> tasks;  // each after all that it waits for
  std::vector<TaskId> predecessors;
  std::vector<Leaf> leaves;
  std::vector<DeviceTask> device_tasks;
  std::vector<LineUse> lines;
  std::set<std::string> used_keys;  // of merges, that named some group

  // Of the whole launch, even past the limits.
  Index all_tasks = 0;
  Index pieces = 0;  // before they are merged into tasks
  double scale = 1;  // its work over that of the tasks above
  double cube_flops = 0;
  double vector_ops = 0;
  Product product;  // its largest matmul, with the rows of them all
  DType product_item = DType::float16;
  DType item = DType::float32;  // of its first argument
  double argument_bytes = 0;
  double distinct_bytes = 0;  // of those; the rest are read again

  // Those of a device task that wait for no other, in order, each with the number of turns until it is freed.
  std::vector<std::pair<double, TaskId>> starters(TaskId first, TaskId end) const;
  Core core_of(TaskId task) const { return leaves[tasks[task].leaf].core; }
  std::span<const TaskId> predecessors_of(TaskId task) const {
    const std::uint32_t first = task > 0 ? tasks[task - 1].edges_end : 0;
    return std::span(predecessors).subspan(first, tasks[task].edges_end - first);
  }
};

// All that decides a launch's control flow, and so its tasks.
struct Course {
  std::vector<Dims> shapes;
  std::vector<Index> loads;  // as in Outcome
};

}  // namespace foothill::tile

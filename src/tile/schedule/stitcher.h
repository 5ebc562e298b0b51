#pragma once

#include "tile/schedule/cycles.h"
#include "tile/schedule/merging.h"

namespace foothill::tile {

// Turns root functions into tasks, finds what each waits for, and gathers them into device tasks.
class Stitcher {
 public:
  Stitcher(const Program& program, const Course& course, const RuntimeOptions& options, const Chip& chip);

  void add(std::vector<Subgraph> subgraphs, Body body);
  void submit();
  TaskGraph finish();

  bool in_parallel_loop = false;

 private:
  // What is known of the piece of a subgraph that was priced last.
  struct Priced {
    Dims sizes;
    Pipes pipes;
    double argument_bytes = 0;
    std::vector<std::pair<int, double>> lines;  // each with its share of the cycles
  };

  void make_room();
  void add_pieces(std::uint32_t subgraph);
  void link(const Subgraph& subgraph, Index piece);
  void add_task(std::span<const std::uint32_t> pieces);
  const Priced& priced(std::uint32_t subgraph, Index piece);
  void count(const Operation& operation);
  bool full() const {
    return root_.first + root_.pieces.size() >= kMostTasks || edges_ + root_.predecessors.size() >= kMostEdges;
  }
  std::size_t device_task() const { return graph_.device_tasks.size(); }

  const Program& program_;
  const Course& course_;
  const RuntimeOptions& options_;
  const Chip& chip_;
  std::vector<Body> numbered_;
  TaskGraph graph_;
  std::vector<double> touched_;  // bytes, by argument
  std::vector<TaskId> tasks_;    // by piece
  std::size_t edges_ = 0;        // between pieces
  // Of all pieces, each by itself; and of those past the limits.
  double cycles_ = 0;
  double cycles_left_ = 0;
  // Of the root function at hand.
  Root root_;
  std::vector<int> lines_;      // of the task at hand
  std::vector<Priced> prices_;  // by subgraph
  // Of the device task in the making, and of its last root function.
  int roots_ = 0;
  Index workspace_ = 0;
  Index root_workspace_ = 0;
  Index root_tasks_ = 0;
};

}  // namespace foothill::tile

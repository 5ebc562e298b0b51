#pragma once

#include <cstddef>
#include <vector>

#include "launch/launch.h"
#include "ops/work.h"
#include "timeline/timeline.h"

namespace foothill {

// Launches with their shapes, for as long as a profiler asks.
struct Tape {
  static constexpr std::size_t kLimit = 500'000;

  struct Tensor {
    DType dtype;
    Shape shape;
    bool written;
    Format format;
  };
  struct Entry {
    const Op* op;
    Stream stream;
    Interval run;
    bool on_cube;
    std::vector<Tensor> tensors;
  };

  void add(const Launch& launch, Interval run, const Work& work) {
    if (!running) return;
    if (entries.size() == kLimit) {
      ++dropped;
      return;
    }
    Entry& entry = entries.emplace_back(Entry{launch.op, launch.stream, run, work.cube_flops > 0, {}});
    if (keeps_work) works.push_back(work);
    for (const Operand& operand : launch.operands)
      entry.tensors.push_back({operand.dtype, operand.shape, operand.writes(), operand.format()});
  }

  bool running = false;
  std::size_t dropped = 0;
  std::vector<Entry> entries;
  // For fitting the cost model to whole calls.
  bool keeps_work = false;
  std::vector<Work> works;
};

}  // namespace foothill

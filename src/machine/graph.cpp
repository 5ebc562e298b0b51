#include "machine/graph.h"

#include <algorithm>
#include <utility>

namespace foothill {

bool Capture::includes(Stream stream) const {
  return std::find(streams_.begin(), streams_.end(), stream) != streams_.end();
}

void add_access(Launch& launch, const Graph::Task& task, Use use) {
  Operand operand;
  operand.use = use;
  operand.dtype = DType::other;
  operand.footprint = {task.allocation.start, 1};
  operand.allocation = task.allocation;
  if (!launch.touched) launch.touched = launch.operands;
  launch.touched->push_back(std::move(operand));
}

void Capture::add(const std::shared_ptr<Graph::Kernel>& kernel) {
  kernel->scratch = std::exchange(scratch, {});
  if (group) group->kernels.emplace_back(kernel)->task = group->task;
  const Tick tick = order_.launch(kernel->launch.stream);
  if (tick.lane >= last_ticks_.size()) last_ticks_.resize(tick.lane + 1);
  last_ticks_[tick.lane] = tick;
  graph_->steps.emplace_back(kernel);
}

Mark Capture::record(Stream stream) {
  graph_->steps.emplace_back(Graph::Record{stream});
  return {stream, order_.clock(stream), {}, id_, records_++};
}

void Capture::wait(Stream stream, const Mark& mark) {
  if (!includes(stream)) streams_.push_back(stream);
  order_.wait(stream, mark.clock);
  graph_->steps.emplace_back(Graph::Wait{stream, mark.index});
}

bool Capture::joined() {
  const Clock& origin = order_.clock(graph_->origin);
  return std::all_of(last_ticks_.begin(), last_ticks_.end(), [&](Tick tick) { return origin.covers(tick); });
}

}  // namespace foothill

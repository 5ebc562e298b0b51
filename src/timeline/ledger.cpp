#include "timeline/ledger.h"

#include <utility>

namespace foothill {
namespace {

void add_to(std::vector<Ledger::Total>& totals, std::size_t index, const Work& work, const Price& price) {
  if (index >= totals.size()) totals.resize(index + 1);
  Ledger::Total& total = totals[index];
  ++total.launches;
  total.time += from_seconds(price.seconds);
  total.cube_flops += work.cube_flops;
  total.vector_ops += work.vector_ops;
  total.bytes += work.memory_bytes;
  total.measured_seconds += price.measured;
  total.corrected_seconds += price.corrected;
  total.error_seconds += price.error * price.seconds;
  total.low_seconds += price.low;
  total.high_seconds += price.high;
  total.unbacked_seconds += price.unbacked;
}

}  // namespace

void Ledger::add_launch(const Launch& launch, const Work& work, const Price& price) {
  add_to(by_op_, launch.op->id, work, price);
  add_to(by_site_, launch.site, work, price);
}

void Ledger::end_step(const Progress& now, const StepWork& work) {
  if (now.launches == step_start_.launches) return;  // an optimizer that ran on the CPU, or wraps another
  const Progress spent = now - std::exchange(step_start_, now);
  if (work.has_forward || !had_forward_) {
    had_forward_ = work.has_forward;
    if (step_count_++ == std::ssize(steps_) && steps_.size() < kMaxListed) steps_.push_back({spent, work});
  } else if (step_count_ == std::ssize(steps_)) {
    steps_.back().progress += spent;
    steps_.back().work += work;
  }
}

void Ledger::add_range(const std::string& name, const Progress& spent) {
  if (spent.launches == 0 && spent.stalled == Time{}) return;
  const bool room = ranges_.size() < kMaxListed || ranges_.contains(name);
  Range& range = ranges_[room ? name : "(other ranges)"];
  if (range.count++ == 0) range.first = spent;
  range.total += spent;
}

}  // namespace foothill

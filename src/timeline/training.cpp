#include "timeline/training.h"

#include <algorithm>
#include <utility>

namespace foothill {
namespace {

// A program that makes no step never takes them.
constexpr std::size_t kMostIntervals = 1 << 21;

void append(std::vector<Interval>& intervals, Interval next) {
  if (!intervals.empty() && intervals.back().end == next.start) {
    intervals.back().end = next.end;
  } else if (intervals.size() < kMostIntervals) {
    intervals.push_back(next);
  }
}

// Moves `more` into `all`, and gives the time that they then cover.
Time cover(std::vector<Interval>& all, std::vector<Interval>& more) {
  all.insert(all.end(), more.begin(), more.end());
  more.clear();
  std::ranges::sort(all, {}, &Interval::start);
  Time covered{};
  Time reached{};
  for (const Interval& each : all) {
    covered += std::max(each.end, reached) - std::max(each.start, reached);
    reached = std::max(reached, each.end);
  }
  return covered;
}

bool sums(const Work& work) {
  return work.traffic.collective == Collective::all_reduce || work.traffic.collective == Collective::reduce_scatter;
}

}  // namespace

StepWork& StepWork::operator+=(const StepWork& more) {
  tokens += more.tokens;
  forward_flops += more.forward_flops;
  computing += more.computing;
  communicating += more.communicating;
  waiting += more.waiting;
  return *this;
}

void Training::add(const Launch& launch, const Work& work, Interval run) {
  if (work.kind != Kind::collective || launch.traffic.ranks == 0) {
    append(kernels_, run);
  } else if (launch.replay_site != kNoSite) {  // any other is held, and is added once it is over
    append(transfers_, run);
  }
  if (launch.traffic.is_implied) {
    ++implied_messages_;
    unanswered_ += launch.output() == nullptr ? 1 : -1;
  }
  if (work.cube_flops > 0) {
    has_multiplied_ = true;
    lacks_stage_ |= unanswered_ != 0;  // a ring sends and receives at once
  }
  if (launch.pass == Pass::forward) add_forward(launch, work);
  has_trained_ |= launch.pass == Pass::backward;
}

void Training::add_forward(const Launch& launch, const Work& work) {
  work_.forward_flops += work.cube_flops;
  work_.has_forward |= work.cube_flops > 0;
  if (launch.op->name == "aten::embedding") {
    const Operand* weight = launch.operand("weight");
    const Operand* indices = launch.operand("indices");
    if (weight == nullptr || indices == nullptr || weight->shape.sizes().size() != 2) return;
    Lookups& own = lookups_[{weight->shape.sizes()[1], weight->shape.sizes()[0]}];
    own.tokens += own.latest = indices->shape.elements();
  } else if (work.kind == Kind::collective && sums(work) && !launch.operands.empty()) {
    // Ranks that sum a row for each token have split a layer. The last operand is the whole buffer.
    const Shape& whole = launch.operands.back().shape;
    const std::int64_t row = whole.sizes().size() > 1 ? whole.sizes().back() : 0;
    for (auto& [table, own] : lookups_) {
      if (whole.elements() == own.latest * table.width || (row >= table.width && whole.elements() == own.latest * row))
        own.sharers = std::max(own.sharers, work.traffic.ranks);
    }
  }
}

void Training::add_exchange(Time ready, Interval run) {
  append(transfers_, run);
  if (ready < run.start) append(waits_, {ready, run.start});
}

StepWork Training::take() {
  StepWork work = std::exchange(work_, {});
  // Tables of positions and of types look up no more than that of the tokens, and tables of biases are narrow.
  const auto rank = [](const auto& item) { return std::pair(item.first.width, item.second.tokens); };
  if (const auto words = std::ranges::max_element(lookups_, {}, rank); words != lookups_.end()) {
    int sharers = 1;
    for (const auto& [table, own] : lookups_) sharers = std::max(sharers, own.sharers);
    work.tokens = static_cast<double>(words->second.tokens) / sharers;
  }
  lookups_.clear();
  std::vector<Interval> all;
  work.computing = cover(all, kernels_);
  work.communicating = cover(all, transfers_) - work.computing;
  work.waiting = cover(all, waits_) - work.computing - work.communicating;
  return work;
}

}  // namespace foothill

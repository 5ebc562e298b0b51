#include "timeline/trace.h"

namespace foothill {
namespace {

// For each launch of the limit. A loop that reads back every result makes three entries a launch.
constexpr std::size_t kEntriesEach = 4;
constexpr std::size_t kTouchesEach = 8;

// Pinned buffers are numbered apart from device blocks.
constexpr std::uint64_t kPinned = std::uint64_t{1} << 63U;

Activity activity(Interval interval) { return {interval.start, interval.end, interval.end - interval.start}; }

}  // namespace

bool Trace::admit(Site site) {
  if (limit_ == 0) return false;
  cut_short_ |= journal_.entries.size() >= kEntriesEach * limit_ || journal_.touches.size() >= kTouchesEach * limit_;
  if (!cut_short_) return true;
  if (site >= journal_.missed.size()) journal_.missed.resize(site + 1);
  ++journal_.missed[site];
  return false;
}

void Trace::add(const Launch& launch, Journal::Entry timing) {
  if (limit_ == 0) return;
  cut_short_ |= launches_ == limit_;
  if (!admit(launch.site)) {
    host_outline_.add(activity(timing.host));
    outlines_[launch.stream].add(activity(timing.run));
    return;
  }
  if (launches_++ == 0) {
    // Pages are paid for only once touched, while growing would copy them and for a moment hold both.
    journal_.entries.reserve(kEntriesEach * limit_);
    journal_.touches.reserve(kTouchesEach * limit_);
  }
  timing.backward = launch.backward;
  timing.replayed = launch.replay_site != kNoSite;
  timing.op = launch.op->id;
  timing.stream = launch.stream;
  timing.site = launch.site;
  timing.first_touch = journal_.touches.size();
  timing.touch_count = launch.operands.size();
  journal_.entries.push_back(timing);
  for (const Operand& operand : launch.operands) {
    const std::uint64_t id = operand.allocation.id | (operand.place == Place::pinned ? kPinned : 0);
    const auto row = static_cast<std::int32_t>(std::clamp<std::int64_t>(operand.shape[-1], 1, INT32_MAX));
    journal_.touches.push_back({id, operand.footprint.bytes(), operand.dtype, operand.place, operand.use, row});
  }
}

Journal::Index Trace::add(const Journal::Entry& entry) {
  if (!admit(entry.site)) return Journal::kNone;
  journal_.entries.push_back(entry);
  return journal_.entries.size() - 1;
}

void Trace::add(Journal::Kind kind, Stream stream, const Allocation& block) {
  const auto first = static_cast<Journal::Index>(journal_.touches.size());
  if (add({.kind = kind, .stream = stream, .first_touch = first, .touch_count = 1}) == Journal::kNone) return;
  journal_.touches.push_back({.allocation = block.id, .use = Use::write});
}

void Trace::add(const Range& range) {
  if (limit_ == 0 || cut_short_ || range.interval.start == range.interval.end) return;
  cut_short_ = ranges_.size() == limit_;
  if (!cut_short_) ranges_.push_back(range);
}

}  // namespace foothill

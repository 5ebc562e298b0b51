#include "check/view_log.h"

#include <algorithm>
#include <bit>

namespace foothill {

// Calls drop(entry) on every entry that could overlap the footprint, and erases it on true.
template <typename Drop>
void ViewLog::visit_near(Shelf& shelf, const Footprint& footprint, Drop drop) {
  // Columns of one matrix all span the same addresses. What tells them apart is the start modulo
  // the period: only a window of those can touch the footprint, and the rest are jumped over.
  const std::int64_t width = footprint.period() == shelf.period ? footprint.row_extent() : footprint.extent();
  const std::int64_t window = width + shelf.max_row_extent - 1;
  const Address window_start = footprint.start() - shelf.max_row_extent + 1;

  auto at = shelf.entries.lower_bound({footprint.start() - shelf.max_extent + 1, 0});
  while (at != shelf.entries.end() && at->first.first < footprint.end()) {
    if (window < shelf.period) {
      const auto phase = ((at->first.first - window_start) % shelf.period + shelf.period) % shelf.period;
      if (phase >= window) {
        at = shelf.entries.lower_bound({at->first.first + shelf.period - phase, 0});
        continue;
      }
    }
    if (drop(at->second)) {
      at = shelf.entries.erase(at);
      --size_;
    } else {
      ++at;
    }
  }
}

void ViewLog::scan(const Probe& probe, const Access* superseding, Conflicts& conflicts) {
  for (Shelf& shelf : shelves_) {
    if (shelf.entries.empty() || !(shelf.writes || probe.writes)) continue;
    visit_near(shelf, probe.footprint, [&](const Entry& entry) {
      if (!probe.after.covers(entry.access.tick)) {
        if (overlap(entry.footprint, probe.footprint)) conflicts.add(entry.access);
        return false;
      }
      // A stream mostly comes back to the same views, and add() then renews the entry where it is.
      if (superseding != nullptr && shelf.writes == probe.writes && entry.access.tick.lane == superseding->tick.lane &&
          entry.footprint == probe.footprint)
        return false;
      // Whatever would race with an ordered access under a write also races with that write.
      return probe.settled.covers(entry.access.tick) ||
             (superseding != nullptr && probe.writes && covers(probe.footprint, entry.footprint));
    });
  }
}

void ViewLog::add(const Footprint& footprint, const Access& access, const Clock& settled) {
  if (size_ >= sweep_at_ || shelves_.size() >= shelf_sweep_at_) sweep(settled);
  Shelf& shelf = shelf_for(footprint, access.writes);
  const Key key{footprint.start(), access.tick.lane};
  auto at = shelf.entries.lower_bound(key);
  for (; at != shelf.entries.end() && at->first == key; ++at) {
    if (at->second.footprint == footprint) {
      at->second.access = access;
      return;
    }
  }
  shelf.max_extent = std::max(shelf.max_extent, footprint.extent());
  shelf.max_row_extent = std::max(shelf.max_row_extent, footprint.row_extent());
  shelf.entries.emplace_hint(at, key, Entry{footprint, access});
  ++size_;
}

void ViewLog::forget(const Footprint& range, const Clock& over) {
  for (Shelf& shelf : shelves_) {
    visit_near(shelf, range,
               [&](const Entry& entry) { return over.covers(entry.access.tick) && covers(range, entry.footprint); });
  }
}

ViewLog::Shelf& ViewLog::shelf_for(const Footprint& footprint, bool writes) {
  // A class spans a factor of eight: few shelves to search, and few false neighbours on each.
  const int size_class = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(footprint.row_extent()))) / 3;
  for (Shelf& shelf : shelves_) {
    if (shelf.writes == writes && shelf.size_class == size_class && shelf.period == footprint.period()) return shelf;
  }
  Shelf& shelf = shelves_.emplace_back();
  shelf.writes = writes;
  shelf.period = footprint.period();
  shelf.size_class = size_class;
  return shelf;
}

void ViewLog::sweep(const Clock& settled) {
  for (Shelf& shelf : shelves_) {
    size_ -= std::erase_if(shelf.entries, [&](const auto& item) { return settled.covers(item.second.access.tick); });
  }
  std::erase_if(shelves_, [](const Shelf& shelf) { return shelf.entries.empty(); });
  sweep_at_ = std::max(kFirstSweep, 2 * size_);
  shelf_sweep_at_ = std::max(kFirstShelfSweep, 2 * shelves_.size());
}

}  // namespace foothill

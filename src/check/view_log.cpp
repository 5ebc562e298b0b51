#include "check/view_log.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

namespace foothill {
namespace {

constexpr std::size_t kFirstPatience = 16;

}  // namespace

// Calls drop(entry) on every entry that could overlap the footprint, and erases it on true.
template <typename Drop>
bool ViewLog::visit_near(Shelf& shelf, const Footprint& footprint, std::size_t patience, Drop drop) {
  // Columns of one matrix all span the same addresses. What tells them apart is the start modulo
  // the period: only a window of those can touch the footprint, and the rest are jumped over.
  const std::int64_t width = footprint.period() == shelf.period ? footprint.row_extent() : footprint.extent();
  const std::int64_t window = width + shelf.max_row_extent - 1;
  const Address window_start = footprint.start() - shelf.max_row_extent + 1;

  auto at = shelf.entries.lower_bound({footprint.start() - shelf.max_extent + 1});
  while (at != shelf.entries.end() && at->first.start < footprint.end()) {
    const bool has_gaps = window < shelf.period;
    const auto phase = has_gaps ? ((at->first.start - window_start) % shelf.period + shelf.period) % shelf.period : 0;
    if (has_gaps && phase >= window) {
      at = shelf.entries.lower_bound({at->first.start + shelf.period - phase});
    } else if (drop(at->second)) {
      at = erase(shelf, at);
      continue;
    } else {
      ++at;
    }
    if (--patience == 0) return false;
  }
  return true;
}

bool ViewLog::scan_near(const Probe& probe, const Access* superseding, std::size_t patience, Conflicts& conflicts) {
  bool is_whole = true;
  for (Shelf& shelf : shelves_) {
    if (shelf.entries.empty() || !(shelf.writes || probe.writes)) continue;
    is_whole &= visit_near(shelf, probe.footprint, patience, [&](const Entry& entry) {
      ++conflicts.looks;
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
  return is_whole;
}

bool ViewLog::scan_unordered(const Probe& probe, std::size_t patience, Conflicts& conflicts) const {
  for (const Entry* entry : newest_) {
    if (entry == nullptr || !(entry->access.writes || probe.writes)) continue;
    for (std::size_t steps = 0; entry != nullptr && !probe.after.covers(entry->access.tick); entry = entry->older) {
      if (++steps > patience) return false;
      ++conflicts.looks;
      if (overlap(entry->footprint, probe.footprint)) {
        conflicts.add(entry->access);
        break;
      }
    }
  }
  return true;
}

void ViewLog::scan(const Probe& probe, const Access* superseding, Conflicts& conflicts) {
  std::size_t patience = kFirstPatience;
  while (!scan_near(probe, superseding, patience, conflicts) && !scan_unordered(probe, patience, conflicts))
    patience *= 4;
}

void ViewLog::scan(const Probe& probe, std::span<const std::int64_t> picks, Conflicts& conflicts) {
  if (size_ == 0 || picks.empty()) return;
  // One look at the whole span nearly always shows that no pick needs a look of its own.
  const auto [low, high] = std::ranges::minmax(picks);
  const Footprint span(probe.footprint.start() + low, high - low + probe.footprint.extent());
  Conflicts possible;
  scan({span, probe.writes, probe.after, probe.settled}, nullptr, possible);
  conflicts.looks += possible.looks;
  if (possible.latest().empty()) return;
  for (const std::int64_t pick : picks)
    scan({probe.footprint.shifted(pick), probe.writes, probe.after, probe.settled}, nullptr, conflicts);
}

void ViewLog::add(const Footprint& footprint, const Access& access, const Clock& settled) {
  if (size_ >= sweep_at_ || shelves_.size() >= shelf_sweep_at_) sweep(settled);
  Shelf& shelf = shelf_for(footprint, access.writes);
  const Key key{footprint.start(), access.tick.lane, footprint.extent()};
  const auto first = shelf.entries.lower_bound(key);
  auto at = first;
  for (; at != shelf.entries.end() && at->first == key; ++at) {
    if (at->second.footprint == footprint) {
      unlink(at->second);
      at->second.access = access;
      return link(at->second);
    }
  }
  // A view that grows, such as cache[:, :t], takes the place of the last.
  if (first != shelf.entries.begin()) {
    const auto shorter = std::prev(first);
    if (shorter->first.lane == key.lane && covers(footprint, shorter->second.footprint)) erase(shelf, shorter);
  }
  shelf.max_extent = std::max(shelf.max_extent, footprint.extent());
  shelf.max_row_extent = std::max(shelf.max_row_extent, footprint.row_extent());
  link(shelf.entries.emplace_hint(at, key, Entry{footprint, access})->second);
  ++size_;
}

void ViewLog::forget(const Footprint& range, const Clock& over) {
  for (Shelf& shelf : shelves_) {
    visit_near(shelf, range, std::numeric_limits<std::size_t>::max(),
               [&](const Entry& entry) { return over.covers(entry.access.tick) && covers(range, entry.footprint); });
  }
}

ViewLog::Entry*& ViewLog::newest_like(const Access& access) {
  const std::size_t index = 2 * std::size_t{access.tick.lane} + (access.writes ? 1 : 0);
  if (index >= newest_.size()) newest_.resize(index + 1);
  return newest_[index];
}

void ViewLog::link(Entry& entry) {
  entry.newer = nullptr;
  entry.older = std::exchange(newest_like(entry.access), &entry);
  if (entry.older != nullptr) entry.older->newer = &entry;
}

void ViewLog::unlink(const Entry& entry) {
  if (entry.older != nullptr) entry.older->newer = entry.newer;
  (entry.newer != nullptr ? entry.newer->older : newest_like(entry.access)) = entry.older;
}

ViewLog::Entries::iterator ViewLog::erase(Shelf& shelf, Entries::iterator at) {
  unlink(at->second);
  --size_;
  return shelf.entries.erase(at);
}

ViewLog::Shelf& ViewLog::shelf_for(const Footprint& footprint, bool writes) {
  // A class spans a factor of eight: few shelves to search, and few false neighbours on each.
  const int size_class = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(footprint.row_extent()))) / 3;
  for (Shelf& shelf : shelves_) {
    if (shelf.writes == writes && shelf.size_class == size_class && shelf.period == footprint.period()) return shelf;
  }
  static_assert(std::is_nothrow_move_constructible_v<Shelf>, "a copy would leave the links behind");
  Shelf& shelf = shelves_.emplace_back();
  shelf.writes = writes;
  shelf.period = footprint.period();
  shelf.size_class = size_class;
  return shelf;
}

void ViewLog::sweep(const Clock& settled) {
  for (Shelf& shelf : shelves_) {
    for (auto at = shelf.entries.begin(); at != shelf.entries.end();)
      at = settled.covers(at->second.access.tick) ? erase(shelf, at) : std::next(at);
  }
  std::erase_if(shelves_, [](const Shelf& shelf) { return shelf.entries.empty(); });
  sweep_at_ = std::max(kFirstSweep, 2 * size_);
  shelf_sweep_at_ = std::max(kFirstShelfSweep, 2 * shelves_.size());
}

}  // namespace foothill

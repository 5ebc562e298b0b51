#include "check/pick_log.h"

#include <algorithm>
#include <unordered_set>

namespace foothill {
namespace {

// Streams that overlap by no more launches than this are never spread out.
constexpr std::ptrdiff_t kShallow = 4;
// To spread a pick out costs about as much as this many looks at it.
constexpr std::size_t kLooksPerPick = 16;

// Whether `footprint`, shifted by one of the sorted picks, shares a byte with `other`.
bool picked_overlap(const Footprint& footprint, const std::vector<std::int64_t>& picks, const Footprint& other) {
  auto pick = std::upper_bound(picks.begin(), picks.end(), other.start() - footprint.end());
  for (; pick != picks.end() && footprint.start() + *pick < other.end(); ++pick) {
    if (overlap(footprint.shifted(*pick), other)) return true;
  }
  return false;
}

}  // namespace

void PickLog::scan(const Probe& probe, const std::vector<std::int64_t>* picks, Conflicts& conflicts) {
  if (lanes_.empty()) return;
  picks != nullptr ? spread_.scan(probe, *picks, conflicts) : spread_.scan(probe, nullptr, conflicts);
  const std::size_t looks = picks != nullptr ? picks->size() : 1;
  for (Lane& lane : lanes_) {
    if (!probe.writes && !lane.writes) continue;
    for (auto entry = lane.entries.rbegin(); entry != lane.entries.rend(); ++entry) {
      if (probe.after.covers(entry->access.tick)) break;
      conflicts.looks += looks;
      if (entry - lane.entries.rbegin() >= kShallow) lane.looks += looks;
      if (!entry->sorted) std::sort(entry->picks.begin(), entry->picks.end());
      entry->sorted = true;
      const auto hit = [&](std::int64_t shift) {
        return picked_overlap(entry->footprint, entry->picks, probe.footprint.shifted(shift));
      };
      if (picks != nullptr ? std::any_of(picks->begin(), picks->end(), hit) : hit(0)) {
        conflicts.add(entry->access);
        break;
      }
    }
    if (lane.looks > kLooksPerPick * lane.picks) spread(lane, probe.settled);
  }
}

void PickLog::spread(Lane& lane, const Clock& settled) {
  for (const Entry& entry : lane.entries) {
    if (settled.covers(entry.access.tick)) continue;
    for (const std::int64_t pick : entry.picks) spread_.add(entry.footprint.shifted(pick), entry.access, settled);
  }
  lane = {.index = lane.index, .writes = lane.writes};
}

void PickLog::add(const Footprint& footprint, const std::vector<std::int64_t>& picks, const Access& access,
                  const Clock& settled) {
  auto lane = std::find_if(lanes_.begin(), lanes_.end(),
                           [&](const Lane& l) { return l.index == access.tick.lane && l.writes == access.writes; });
  if (lane == lanes_.end()) lane = lanes_.insert(lane, {.index = access.tick.lane, .writes = access.writes});
  while (!lane->entries.empty() && settled.covers(lane->entries.front().access.tick)) {
    lane->picks -= lane->entries.front().picks.size();
    lane->entries.pop_front();
  }
  if (lane->picks >= lane->compact_at) compact(*lane);
  lane->entries.push_back({footprint, picks, false, access});
  lane->picks += picks.size();
}

// A pick that a later launch of the same stream repeats adds nothing.
void PickLog::compact(Lane& lane) {
  struct Seen {
    Footprint pattern;
    std::unordered_set<Address> starts;
  };
  std::vector<Seen> all;
  lane.picks = 0;
  for (auto entry = lane.entries.rbegin(); entry != lane.entries.rend(); ++entry) {
    const Address start = entry->footprint.start();
    const Footprint pattern = entry->footprint.shifted(-start);
    auto seen = std::find_if(all.begin(), all.end(), [&](const Seen& s) { return s.pattern == pattern; });
    if (seen == all.end()) seen = all.insert(seen, {pattern, {}});
    std::erase_if(entry->picks, [&](std::int64_t pick) { return !seen->starts.insert(start + pick).second; });
    entry->picks.shrink_to_fit();
    lane.picks += entry->picks.size();
  }
  std::erase_if(lane.entries, [](const Entry& entry) { return entry.picks.empty(); });
  lane.compact_at = std::max(kFirstCompaction, 4 * lane.picks);
}

void PickLog::forget(const Footprint& range, const Clock& over) {
  spread_.forget(range, over);
  for (Lane& lane : lanes_) {
    std::erase_if(lane.entries, [&](const Entry& entry) {
      if (!over.covers(entry.access.tick)) return false;
      const bool inside = std::all_of(entry.picks.begin(), entry.picks.end(),
                                      [&](std::int64_t pick) { return covers(range, entry.footprint.shifted(pick)); });
      if (inside) lane.picks -= entry.picks.size();
      return inside;
    });
  }
}

std::size_t PickLog::size() const {
  std::size_t total = spread_.size();
  for (const Lane& lane : lanes_) total += lane.picks;
  return total;
}

}  // namespace foothill

#include "triton/chip/layout.h"

#include <map>
#include <numeric>

#include "triton/chip/cycles.h"

namespace foothill::triton {

int Layout::add(Room room, bool from_start) {
  room.bytes = (room.bytes + kBlockBytes - 1) / kBlockBytes * kBlockBytes;
  room.first = from_start ? 0 : step_;
  room.last = step_;
  rooms_.push_back(std::move(room));
  return static_cast<int>(rooms_.size()) - 1;
}

void Layout::use(int room) {
  if (room == kNone) return;
  rooms_[room].last = step_;
  const auto entered = std::ranges::find_if(loops_, [&](const Loop& loop) { return loop.first > rooms_[room].first; });
  if (entered != loops_.end()) entered->outer.push_back(room);
}

void Layout::end_loop() {
  ++step_;
  for (const int room : loops_.back().outer) rooms_[room].last = step_;
  loops_.pop_back();
  ++step_;
}

std::vector<Layout::Room> Layout::shared(Space space) const {
  std::vector<Room> groups;
  std::vector<int> group_of(rooms_.size(), kNone);
  for (std::size_t at = 0; at < rooms_.size(); ++at) {
    const Room& room = rooms_[at];
    if (room.space != space) continue;
    const auto is_free = [&](int input) {
      return group_of[input] != kNone && groups[group_of[input]].last == room.first && rooms_[input].bytes >= room.bytes;
    };
    const auto replaced = std::ranges::find_if(room.may_replace, is_free);
    if (replaced == room.may_replace.end()) {
      group_of[at] = static_cast<int>(groups.size());
      groups.push_back(room);
      continue;
    }
    Room& group = groups[group_of[at] = group_of[*replaced]];
    group.last = room.last;
    group.is_doubled |= room.is_doubled;
  }
  std::ranges::stable_sort(groups, {}, &Room::first);
  return groups;
}

Index Layout::first_fit(Space space, bool doubles) const {
  std::map<Index, std::pair<Index, int>> taken;  // by offset: the end, and the last step
  Index top = 0;
  Index apart = 0;  // the second buffer of a pair is busy throughout
  for (const Room& room : shared(space)) {
    if (doubles && room.is_doubled) apart += room.bytes;
    std::erase_if(taken, [&](const auto& entry) { return entry.second.second < room.first; });
    Index offset = 0;
    for (const auto& [start, rest] : taken) {
      if (start - offset >= room.bytes) break;
      offset = rest.first;
    }
    taken[offset] = {offset + room.bytes, room.last};
    top = std::max(top, offset + room.bytes);
  }
  return top + apart;
}

std::vector<Need::Live> Layout::peak(Space space) const {
  std::vector<Index> change(step_ + 2);
  for (const Room& room : shared(space)) {
    change[room.first] += room.bytes;
    change[room.last + 1] -= room.bytes;
  }
  std::partial_sum(change.begin(), change.end(), change.begin());
  const auto step = std::ranges::max_element(change) - change.begin();
  std::vector<Need::Live> live;
  for (const Room& group : shared(space)) {
    if (group.first <= step && step <= group.last) live.push_back({group.value, group.line, group.bytes, group.is_scratch});
  }
  std::ranges::stable_sort(live, std::greater{}, &Need::Live::bytes);
  return live;
}

}  // namespace foothill::triton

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

void Layout::move(int room) {
  use(room);
  rooms_[room].is_moved = true;
  rooms_[room].is_doubled |= !loops_.empty() && rooms_[room].first > loops_.back().first;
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
      return group_of[input] != kNone && groups[group_of[input]].last == room.first;
    };
    const auto replaced = std::ranges::find_if(room.may_replace, is_free);
    if (replaced == room.may_replace.end()) {
      group_of[at] = static_cast<int>(groups.size());
      groups.push_back(room);
      continue;
    }
    Room& group = groups[group_of[at] = group_of[*replaced]];
    group.last = room.last;
    group.bytes = std::max(group.bytes, room.bytes);
    group.is_moved |= room.is_moved;
    group.is_doubled |= room.is_doubled;
  }
  std::ranges::stable_sort(groups, {}, &Room::first);
  return groups;
}

Index Layout::first_fit(Space space, bool doubles) const {
  std::vector<Room> rooms = shared(space);
  std::ranges::stable_partition(rooms, &Room::is_moved);
  std::multimap<Index, const Room*> placed;  // by offset
  Index top = 0;
  for (Room& room : rooms) {
    if (doubles && room.is_doubled) room.bytes *= 2;
    Index offset = 0;
    for (const auto& [start, other] : placed) {
      if (start - offset >= room.bytes) break;
      if (other->first <= room.last && room.first <= other->last) offset = std::max(offset, start + other->bytes);
    }
    placed.emplace(offset, &room);
    top = std::max(top, offset + room.bytes);
  }
  return top;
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
    if (group.first <= step && step <= group.last)
      live.push_back({group.value, group.line, group.bytes, group.is_scratch});
  }
  std::ranges::stable_sort(live, std::greater{}, &Need::Live::bytes);
  return live;
}

}  // namespace foothill::triton

#include "check/meetings.h"

#include <algorithm>

#include "launch/launch.h"

namespace foothill {
namespace {

constexpr std::size_t kRemembered = 4096;  // of a group: several steps of the deepest models

}  // namespace

bool Meetings::is_one(const Launch& launch) {
  return launch.traffic.members != nullptr &&
         listed("hccl::all_reduce hccl::all_gather hccl::reduce_scatter hccl::barrier", launch.op->name);
}

void Meetings::add(const Launch& launch, Clock before, Tick tick) {
  std::deque<Meeting>& meetings = groups_[*launch.traffic.members];
  meetings.push_back({meetings.empty() ? 1 : meetings.back().count + 1, std::move(before), tick});
  if (meetings.size() > kRemembered) meetings.pop_front();
}

Meetings::Counts Meetings::over_for(const Clock& host) const {
  Counts over;
  for (const auto& [members, meetings] : groups_) {
    const auto last =
        std::find_if(meetings.rbegin(), meetings.rend(), [&](const Meeting& each) { return host.covers(each.tick); });
    if (last != meetings.rend()) over[members] = last->count;
  }
  return over;
}

void Meetings::learn(const Counts& over, Order& order) const {
  for (const auto& [members, count] : over) {
    const auto group = groups_.find(members);
    if (group == groups_.end() || count < group->second.front().count) continue;
    const std::deque<Meeting>& meetings = group->second;
    order.synchronize(meetings[std::min(count, meetings.back().count) - meetings.front().count].before);
  }
}

}  // namespace foothill

#pragma once

#include <deque>
#include <map>

#include "check/order.h"
#include "launch/launch.h"

namespace foothill {

// The collectives that end on no rank before all have begun them. When a message from another process says that one
// has ended there, all that came before it here is over too.
class Meetings {
 public:
  // By a group's members: how many of its meetings are over.
  using Counts = std::map<std::vector<int>, std::uint64_t>;

  static bool is_one(const Launch& launch);

  void add(const Launch& launch, Clock before, Tick tick);
  Counts over_for(const Clock& host) const;
  void learn(const Counts& over, Order& order) const;

 private:
  struct Meeting {
    std::uint64_t count;
    Clock before;
    Tick tick;
  };
  std::map<std::vector<int>, std::deque<Meeting>> groups_;
};

}  // namespace foothill

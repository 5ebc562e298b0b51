#pragma once

#include <vector>

#include "check/race.h"

namespace foothill {

// The earlier accesses that one access races with: the latest of each stream, since a wait for
// that one covers the rest.
class Conflicts {
 public:
  void add(const Access& access) {
    for (Access& known : latest_) {
      if (known.tick.lane != access.tick.lane) continue;
      if (known.tick.count < access.tick.count) known = access;
      return;
    }
    latest_.push_back(access);
  }

  const std::vector<Access>& latest() const { return latest_; }

  std::size_t looks = 0;  // at earlier accesses: the measure of the search's time

 private:
  std::vector<Access> latest_;
};

// The access being checked.
struct Probe {
  const Footprint& footprint;
  bool writes;
  const Clock& after;    // what it is ordered after
  const Clock& settled;  // what everything from now on is ordered after
};

}  // namespace foothill

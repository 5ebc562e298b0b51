#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "timeline/journal.h"

namespace foothill {

// One process's run, and what only the reader of its source can tell.
struct Program {
  const Journal& journal;
  std::vector<std::string> op_names;  // by id
  // By site: a number for its source line, or -1 where the user cannot change it.
  std::vector<int> lines;
  std::set<Site> unpinned;  // where non_blocking=True met memory that is not pinned
  std::set<Site> summing;   // where the line adds what it reads to a running total
  std::set<Site> deciding;  // where it branches on what it reads
  std::set<Site> updating;  // within an optimizer's step, whose numbers the host works out anew in each round
  // Whether the race check ran and found nothing. Otherwise no wait can be called needless.
  bool known_safe = false;
  std::function<Time(const Work&)> price;
  std::function<Time(std::string_view op)> dispatch;
  std::map<std::string, double> tuned;  // by tile kernel: the share of its time that another option would leave

  std::string_view op(const Journal::Entry& entry) const { return base_name(op_names[entry.op]); }
  int line(const Journal::Entry& entry) const { return lines[entry.site]; }
};

// A change to the program, and the time that it is predicted to save.
struct Advice {
  std::string_view kind;
  std::string detail;         // which case of its kind, or an operator
  std::vector<Site> sites;    // the one to name comes first
  std::set<Site> hazards;     // what must be seen to as well, for the values to stay the same
  std::int64_t count = 0;     // times that it happens
  std::int64_t launches = 0;  // each time
  Time gain{};
  // How much less the host works, and the device is busy.
  Time host_gain{};
  Time device_gain{};
  bool extrapolated = false;  // beyond the end of the journal
};

}  // namespace foothill

#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "advice/program.h"
#include "advice/replay.h"

// Each finder proposes changes of its kind. What they would gain is for the replay to say.
namespace foothill {

// A line that runs fewer times than this is not in a loop.
inline constexpr std::int64_t kFewestRounds = 3;

struct Proposal {
  Advice advice;
  std::vector<Edit> edits;
  // If set, it is asked only of a change that gains enough: whether the program stays correct.
  // It may scale the change back.
  std::function<bool(Proposal&)> vet;
  // It is all of its finder's other proposals at once, and so of note only if it gains far more than they do.
  bool sums_up = false;

  void involve(Site site) {
    if (std::find(advice.sites.begin(), advice.sites.end(), site) == advice.sites.end()) advice.sites.push_back(site);
  }
};

// The values of a map.
template <typename Map>
std::vector<Proposal> proposals_of(Map& by_key) {
  std::vector<Proposal> all;
  all.reserve(by_key.size());
  for (auto& [key, proposal] : by_key) all.push_back(std::move(proposal));
  return all;
}

// "sync-in-loop" and "unpinned-copy": the host need not wait.
std::vector<Proposal> find_syncs(const Program& program);
// "cpu-fallback": another operator would stay on the device.
std::vector<Proposal> find_fallbacks(const Program& program);
// "slow-axis", "slow-dtype", "unaligned" and "long-scan": the same operator is far quicker on other tensors.
// "many-programs" and "scalar-code": a Triton kernel is far quicker in another form.
std::vector<Proposal> find_slow_paths(const Program& program);
// "tile-option": a tile kernel is quicker with another option.
std::vector<Proposal> find_tile_options(const Program& program);
// "host-bound": the same launches come again and again, and a graph would dispatch them at once.
std::vector<Proposal> find_graphs(const Program& program);
// "unfused": several launches compute what one operator does.
std::vector<Proposal> find_fusions(const Program& program);
// "needless-wait": a stream waits for work that it shares no memory with.
std::vector<Proposal> find_waits(const Program& program);

}  // namespace foothill

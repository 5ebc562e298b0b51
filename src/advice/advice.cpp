#include "advice/advice.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "advice/finders.h"

namespace foothill {
namespace {

constexpr std::array kFinders{find_syncs,  find_fallbacks, find_slow_paths, find_tile_options,
                              find_graphs, find_fusions,   find_waits};
// Each proposal costs a replay, so a finder gets this many: those that edit the most.
constexpr std::size_t kMostProposals = 48;
// Of the run. Less than this is not worth anyone's attention.
constexpr double kLeastShare = 0.005;
// Times the sum of their separate gains, for changes to be advised as one.
constexpr double kLeastSynergy = 1.5;

// Where the journal was cut short, what came after is taken to be like what came before.
void extrapolate(Advice& advice, const Journal& journal, const std::vector<std::int64_t>& kept_by_site) {
  double kept = 0;
  double missed = 0;
  for (const Site site : advice.sites) {
    kept += static_cast<double>(kept_by_site[site]);
    missed += static_cast<double>(site < journal.missed.size() ? journal.missed[site] : 0);
  }
  if (missed == 0) return;
  const double scale = 1 + missed / kept;
  for (Time* gain : {&advice.gain, &advice.host_gain, &advice.device_gain})
    *gain = from_seconds(to_seconds(*gain) * scale);
  advice.count = std::llround(static_cast<double>(advice.count) * scale);
  advice.extrapolated = true;
}

}  // namespace

std::vector<Advice> advise(const Program& program) {
  std::vector<std::int64_t> kept_by_site(program.lines.size());
  for (const Journal::Entry& entry : program.journal.entries) ++kept_by_site.at(entry.site);
  Replay replay(program.journal);
  const auto pays = [&](Proposal& proposal) {
    const Progress gain = replay.gain(proposal.edits);
    proposal.advice.gain = gain.elapsed;
    proposal.advice.host_gain = gain.host;
    proposal.advice.device_gain = gain.device;
    return to_seconds(proposal.advice.gain) > kLeastShare * to_seconds(replay.elapsed());
  };

  std::vector<Advice> all;
  for (const auto find : kFinders) {
    std::vector<Proposal> proposals = find(program);
    std::stable_sort(proposals.begin(), proposals.end(),
                     [](const Proposal& a, const Proposal& b) { return a.edits.size() > b.edits.size(); });
    proposals.resize(std::min(proposals.size(), kMostProposals));
    std::stable_partition(proposals.begin(), proposals.end(), [](const Proposal& each) { return !each.sums_up; });
    double separate_seconds = 0;
    for (Proposal& proposal : proposals) {
      if (!pays(proposal) || (proposal.vet && !(proposal.vet(proposal) && pays(proposal)))) continue;
      if (proposal.sums_up && to_seconds(proposal.advice.gain) < kLeastSynergy * separate_seconds) continue;
      separate_seconds += to_seconds(proposal.advice.gain);
      extrapolate(proposal.advice, program.journal, kept_by_site);
      all.push_back(std::move(proposal.advice));
    }
  }
  std::stable_sort(all.begin(), all.end(), [](const Advice& a, const Advice& b) { return a.gain > b.gain; });
  return all;
}

}  // namespace foothill

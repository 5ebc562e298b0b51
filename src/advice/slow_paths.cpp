// Where a kernel is slow for its axis, its dtype or its sizes.
#include <array>
#include <map>
#include <tuple>

#include "advice/finders.h"

namespace foothill {
namespace {

constexpr double kLeastSlowDown = 1.5;  // less is within the error of the two predictions

}  // namespace

std::vector<Proposal> find_slow_paths(const Program& program) {
  // By Slow.
  constexpr std::array<std::string_view, 7> kKinds{"",          "slow-axis",     "slow-dtype", "unaligned",
                                                   "long-scan", "many-programs", "scalar-code"};
  std::map<std::tuple<int, std::uint32_t, Slow>, Proposal> found;
  for (Journal::Index index = 0; index < program.journal.entries.size(); ++index) {
    const Journal::Entry& entry = program.journal.entries[index];
    if (entry.slow == Slow::no || program.line(entry) < 0) continue;
    if (to_seconds(entry.run.end - entry.run.start) < kLeastSlowDown * to_seconds(entry.usual)) continue;
    const Advice advice{
        .kind = kKinds[static_cast<std::size_t>(entry.slow)], .detail = program.op_names[entry.op], .launches = 1};
    Proposal& proposal = found.try_emplace({program.line(entry), entry.op, entry.slow}, advice).first->second;
    proposal.involve(entry.site);
    proposal.edits.push_back({.entry = index, .duration = entry.usual});
    ++proposal.advice.count;
  }
  return proposals_of(found);
}

}  // namespace foothill

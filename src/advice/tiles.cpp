// Where a tile kernel would be quicker with another option.
#include <map>

#include "advice/finders.h"

namespace foothill {

std::vector<Proposal> find_tile_options(const Program& program) {
  std::map<std::uint32_t, Proposal> found;
  for (Journal::Index index = 0; !program.tuned.empty() && index < program.journal.entries.size(); ++index) {
    const Journal::Entry& entry = program.journal.entries[index];
    if (entry.kind != Journal::Kind::launch) continue;
    const auto tuned = program.tuned.find(program.op_names[entry.op]);
    if (tuned == program.tuned.end()) continue;
    const Advice advice{.kind = "tile-option", .detail = tuned->first, .launches = 1};
    Proposal& proposal = found.try_emplace(entry.op, advice).first->second;
    proposal.involve(entry.site);
    const double seconds = to_seconds(entry.run.end - entry.run.start) * tuned->second;
    proposal.edits.push_back({.entry = index, .duration = from_seconds(seconds)});
    ++proposal.advice.count;
  }
  return proposals_of(found);
}

}  // namespace foothill

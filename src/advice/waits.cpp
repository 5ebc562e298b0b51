// Where a stream waits for another, and need not.
#include <map>

#include "advice/finders.h"
#include "advice/ordering.h"

namespace foothill {

std::vector<Proposal> find_waits(const Program& program) {
  if (!program.known_safe) return {};
  const auto vet = [&journal = program.journal](Proposal& proposal) {
    if (keeps_order(journal, proposal.edits)) return true;
    proposal.edits.pop_back();
    proposal.advice.detail = "all-but-last";
    return keeps_order(journal, proposal.edits);
  };
  std::map<int, Proposal> found;
  for (Journal::Index index = 0; index < program.journal.entries.size(); ++index) {
    const Journal::Entry& entry = program.journal.entries[index];
    if (entry.kind != Journal::Kind::wait || program.line(entry) < 0) continue;
    Proposal& proposal = found[program.line(entry)];
    if (!proposal.vet) proposal = {.advice = {.kind = "needless-wait", .detail = "all"}, .vet = vet};
    proposal.involve(entry.site);
    proposal.edits.push_back({.entry = index, .dropped = true});
    ++proposal.advice.count;
  }
  return proposals_of(found);
}

}  // namespace foothill

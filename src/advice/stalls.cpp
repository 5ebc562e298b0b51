// Where the host waits for the device, and need not.
#include <map>

#include "advice/finders.h"

namespace foothill {
namespace {

// The launch that a sync is part of, as with item() or a blocking copy. Its record lies between them.
const Journal::Entry* cause_of(const Journal& journal, Journal::Index sync) {
  if (sync < 2) return nullptr;
  const Journal::Entry& before = journal.entries[sync - 2];
  return before.kind == Journal::Kind::launch && before.site == journal.entries[sync].site ? &before : nullptr;
}

Advice classify(const Program& program, const Journal::Entry* cause) {
  if (cause == nullptr) return {.kind = "sync-in-loop", .detail = "explicit"};
  const auto touches = program.journal.touches_of(*cause);
  const std::string_view op = program.op(*cause);
  if (op == "_local_scalar_dense") return {.kind = "sync-in-loop", .detail = "scalar"};
  if (op != "copy" || touches.size() != 2) return {.kind = "sync-in-loop", .detail = "implicit"};
  if (touches[1].place == Place::host) return {.kind = "unpinned-copy", .detail = "upload"};
  if (touches[1].place == Place::pinned) return {.kind = "unpinned-copy", .detail = "blocking"};
  if (program.unpinned.contains(cause->site)) return {.kind = "unpinned-copy", .detail = "download"};
  return {.kind = "sync-in-loop", .detail = "download"};
}

}  // namespace

std::vector<Proposal> find_syncs(const Program& program) {
  std::map<std::tuple<int, std::string_view, std::string>, Proposal> found;
  std::map<Site, std::int64_t> rounds;
  for (Journal::Index index = 0; index < program.journal.entries.size(); ++index) {
    const Journal::Entry& entry = program.journal.entries[index];
    if (entry.kind != Journal::Kind::sync || entry.event == Journal::kNone || program.line(entry) < 0) continue;
    const Advice advice = classify(program, cause_of(program.journal, index));
    Proposal& proposal = found.try_emplace({program.line(entry), advice.kind, advice.detail}, advice).first->second;
    proposal.involve(entry.site);
    proposal.edits.push_back({.entry = index, .dropped = true});
    ++proposal.advice.count;
    ++rounds[entry.site];
  }

  std::vector<Proposal> proposals = proposals_of(found);
  std::erase_if(proposals, [&](const Proposal& proposal) {
    const std::vector<Site>& sites = proposal.advice.sites;
    const auto matters = [&](Site site) { return rounds[site] >= kFewestRounds || program.unpinned.contains(site); };
    return std::none_of(sites.begin(), sites.end(), matters);
  });
  for (Proposal& proposal : proposals) {
    if (proposal.advice.kind == "sync-in-loop") proposal.edits.pop_back();  // the results are still wanted, once
  }
  return proposals;
}

std::vector<Proposal> find_fallbacks(const Program& program) {
  std::map<std::pair<int, std::uint32_t>, Proposal> found;
  for (Journal::Index index = 0; index < program.journal.entries.size(); ++index) {
    const Journal::Entry& entry = program.journal.entries[index];
    if (entry.detour == Time{} || program.line(entry) < 0) continue;
    const Advice advice{.kind = "cpu-fallback", .detail = program.op_names[entry.op], .launches = 1};
    Proposal& proposal = found.try_emplace({program.line(entry), entry.op}, advice).first->second;
    proposal.involve(entry.site);
    proposal.edits.push_back({.entry = index, .duration = entry.run.end - entry.run.start - entry.detour});
    ++proposal.advice.count;
  }
  return proposals_of(found);
}

}  // namespace foothill

// Where the host waits for the device, and need not.
#include <map>

#include "advice/finders.h"
#include "advice/ordering.h"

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
  const bool sums = program.summing.contains(cause->site);
  if (op == "_local_scalar_dense") return {.kind = "sync-in-loop", .detail = sums ? "sum" : "scalar"};
  if (op != "copy" || touches.size() != 2) return {.kind = "sync-in-loop", .detail = "implicit"};
  if (touches[1].place == Place::host) return {.kind = "unpinned-copy", .detail = "upload"};
  if (touches[1].place == Place::pinned) return {.kind = "unpinned-copy", .detail = "blocking"};
  if (program.unpinned.contains(cause->site)) return {.kind = "unpinned-copy", .detail = "download"};
  return {.kind = "sync-in-loop", .detail = sums ? "sum" : "download"};
}

// By allocation.
std::map<std::uint64_t, Journal::Index> last_writes(const Journal& journal) {
  std::map<std::uint64_t, Journal::Index> last;
  for (Journal::Index index = 0; index < journal.entries.size(); ++index) {
    if (journal.entries[index].kind != Journal::Kind::launch) continue;
    for (const Journal::Touch& touch : journal.touches_of(journal.entries[index])) {
      if (touch.place == Place::device && touch.use != Use::read) last[touch.allocation] = index;
    }
  }
  return last;
}

bool has_several_streams(const Journal& journal) {
  const Stream* first = nullptr;
  for (const Journal::Entry& entry : journal.entries) {
    if (entry.kind != Journal::Kind::launch) continue;
    if (first == nullptr) first = &entry.stream;
    if (entry.stream != *first) return true;
  }
  return false;
}

// A sync may also be what orders two streams. Then it cannot simply go, and becomes a wait.
bool keep_streams_ordered(const Journal& journal, Proposal& proposal) {
  if (keeps_order(journal, proposal.edits)) return true;
  for (Edit& edit : proposal.edits) {
    if (journal.entries[edit.entry].kind == Journal::Kind::sync) edit = {.entry = edit.entry, .on_device = true};
  }
  return true;
}

// A sync may also be what lets the host touch pinned memory. It must stay if a download is in flight. An upload's
// memory that is sent again may have been refilled meanwhile, which the journal cannot tell.
bool keep_host_ordered(const Journal& journal, Proposal& proposal) {
  std::span<const Edit> edits = proposal.edits;
  std::map<std::uint64_t, Site> uploading;  // by allocation
  std::map<std::uint64_t, Site> unguarded;
  Journal::Index first_download = Journal::kNone;
  for (Journal::Index index = 0; index < journal.entries.size(); ++index) {
    const Journal::Entry& entry = journal.entries[index];
    if (entry.kind == Journal::Kind::launch) {
      for (const Journal::Touch& touch : journal.touches_of(entry)) {
        if (touch.place != Place::pinned) continue;
        if (unguarded.contains(touch.allocation)) proposal.advice.hazards.insert(unguarded[touch.allocation]);
        if (touch.use == Use::read) uploading[touch.allocation] = entry.site;
        if (touch.use != Use::read) first_download = std::min(first_download, index);
      }
    }
    if (entry.kind != Journal::Kind::sync) continue;
    while (!edits.empty() && edits.front().entry < index) edits = edits.subspan(1);
    if (!edits.empty() && edits.front().entry == index) {
      const bool is_own = first_download + 2 == index && cause_of(journal, index) != nullptr;
      if (first_download != Journal::kNone && !is_own) return false;
      unguarded.merge(uploading);
    }
    uploading.clear();
    first_download = Journal::kNone;
  }
  return true;
}

// Where a loop has several syncs, each hides the cost of the others.
Proposal all_of(std::span<const Proposal> proposals) {
  Proposal all{.advice = {.kind = "sync-in-loop", .detail = "several"}, .sums_up = true};
  for (const Proposal& proposal : proposals) {
    all.involve(proposal.advice.sites.front());
    all.advice.count += proposal.advice.count;
    all.edits.insert(all.edits.end(), proposal.edits.begin(), proposal.edits.end());
  }
  std::sort(all.edits.begin(), all.edits.end(), [](const Edit& a, const Edit& b) { return a.entry < b.entry; });
  return all;
}

}  // namespace

std::vector<Proposal> find_syncs(const Program& program) {
  std::map<std::tuple<int, std::string_view, std::string>, Proposal> found;
  std::map<Site, std::int64_t> rounds;
  const auto changes_later = [&, writes = last_writes(program.journal)](Journal::Index read) {
    return std::ranges::any_of(program.journal.touches_of(program.journal.entries[read]),
                               [&](const Journal::Touch& touch) {
                                 return writes.contains(touch.allocation) && writes.at(touch.allocation) > read;
                               });
  };
  for (Journal::Index index = 0; index < program.journal.entries.size(); ++index) {
    const Journal::Entry& entry = program.journal.entries[index];
    if (entry.kind != Journal::Kind::sync || entry.event == Journal::kNone || program.line(entry) < 0) continue;
    const Advice advice = classify(program, cause_of(program.journal, index));
    if (advice.kind == "sync-in-loop" && program.deciding.contains(entry.site)) continue;
    Proposal& proposal = found.try_emplace({program.line(entry), advice.kind, advice.detail}, advice).first->second;
    proposal.involve(entry.site);
    // What is read after the loop takes one launch for all, unless a sum or a clone takes the place of each read.
    if (advice.kind == "sync-in-loop" && listed("scalar download", advice.detail) && !changes_later(index - 2)) {
      proposal.edits.push_back({.entry = index - 2, .dropped = advice.detail == "scalar", .in_graph = true});
    }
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
    if (proposal.advice.kind != "sync-in-loop") continue;
    const Journal::Index last = proposal.edits.back().entry;  // the results are still wanted, once
    std::erase_if(proposal.edits,
                  [&](const Edit& edit) { return edit.entry == last || (edit.in_graph && edit.entry == last - 2); });
  }
  if (proposals.size() > 1) proposals.push_back(all_of(proposals));
  const auto vet = [&journal = program.journal, several = has_several_streams(program.journal)](Proposal& proposal) {
    return keep_host_ordered(journal, proposal) && (!several || keep_streams_ordered(journal, proposal));
  };
  for (Proposal& proposal : proposals) proposal.vet = vet;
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

// Finds the bodies of loops that a graph could capture: launches that recur, on the same weights,
// with no sync between them.
#include <map>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "advice/finders.h"

namespace foothill {
namespace {

// A shorter body is not worth the trouble of a graph.
constexpr std::size_t kFewestLaunches = 6;
// Unless its rounds follow each other directly: then one graph can hold enough of them for this many launches.
constexpr std::size_t kUnrolledLaunches = 16;

// Launches of one sort could be the same kernel of one graph.
struct Sorts {
  std::vector<std::uint32_t> of_entry;
  std::vector<std::int64_t> counts;
  std::vector<bool> creates;  // by entry: it touches only new tensors, as when weights are initialised
};

// A sort is a site, an operator and a weight: the oldest input, if that was there before the site
// first ran. So the layers of a model differ, though they run the same lines.
Sorts sort_launches(const Journal& journal) {
  Sorts sorts{.of_entry = std::vector<std::uint32_t>(journal.entries.size()),
              .creates = std::vector<bool>(journal.entries.size())};
  std::map<std::tuple<Site, std::uint32_t, std::uint64_t>, std::uint32_t> known;
  std::unordered_map<Site, std::uint64_t> newest_at_first;
  std::uint64_t newest = 0;
  for (Journal::Index index = 0; index < journal.entries.size(); ++index) {
    const Journal::Entry& entry = journal.entries[index];
    if (entry.kind != Journal::Kind::launch) continue;
    const std::uint64_t newest_before = newest;
    std::uint64_t oldest = std::numeric_limits<std::uint64_t>::max();
    for (const Journal::Touch& touch : journal.touches_of(entry)) {
      if (touch.place != Place::device || touch.allocation == 0) continue;
      newest = std::max(newest, touch.allocation);
      oldest = std::min(oldest, touch.allocation);
    }
    sorts.creates[index] = oldest > newest_before;
    const bool weight = oldest <= newest_at_first.try_emplace(entry.site, newest).first->second;
    const auto [sort, fresh] = known.try_emplace({entry.site, entry.op, weight ? oldest : 0}, sorts.counts.size());
    if (fresh) sorts.counts.push_back(0);
    ++sorts.counts[sorts.of_entry[index] = sort->second];
  }
  return sorts;
}

bool has_pinned(const Journal& journal, const Journal::Entry& entry, bool written) {
  return std::ranges::any_of(journal.touches_of(entry), [&](const Journal::Touch& touch) {
    return touch.place == Place::pinned && (touch.use != Use::read) == written;
  });
}

bool can_be_captured(const Program& program, const Journal::Entry& entry) {
  return !entry.replayed && entry.detour == Time{} && entry.site != kNoSite && !program.updating.contains(entry.site) &&
         !has_pinned(program.journal, entry, true);
}

class Bodies {
 public:
  Bodies(const Journal& journal, const Sorts& sorts) : journal_(journal), sorts_(sorts) {}

  // The rarest sort in a stretch belongs to its outermost loop, and each return of it begins a round.
  void add_stretch(std::span<const Journal::Index> stretch) {
    if (stretch.empty()) return;
    const std::uint32_t rarest = sorts_.of_entry[*std::min_element(stretch.begin(), stretch.end(), [&](auto a, auto b) {
      return sorts_.counts[sorts_.of_entry[a]] < sorts_.counts[sorts_.of_entry[b]];
    })];
    const auto count = [&](auto holds) {
      return static_cast<std::size_t>(std::count_if(stretch.begin(), stretch.end(), holds));
    };
    const std::size_t rounds = count([&](Journal::Index index) { return sorts_.of_entry[index] == rarest; });
    const bool unroll = stretch.size() < kFewestLaunches * rounds;
    if (unroll && count([&](Journal::Index index) { return sorts_.creates[index]; }) > stretch.size() / 2) return;

    std::size_t start = 0;
    bool seen = false;
    for (std::size_t at = 0; at < stretch.size(); ++at) {
      if (sorts_.of_entry[stretch[at]] != rarest || !std::exchange(seen, true)) continue;
      if (unroll && at - start < kUnrolledLaunches) continue;
      add_round(rarest, stretch.subspan(start, at - start), unroll);
      start = at;
    }
    add_round(rarest, stretch.subspan(start), unroll);
  }

  std::vector<Proposal> take(const std::set<Site>& outside) {
    std::vector<Proposal> proposals;
    for (auto& [sort, loop] : loops_) {
      if (!loop.recurs()) continue;
      const Advice advice{.kind = "host-bound",
                          .detail = std::string(loop.obstacle()),
                          .sites = {loop.sites.begin(), loop.sites.end()},
                          .hazards = outside,
                          .count = loop.rounds,
                          .launches = (loop.launches + loop.rounds / 2) / loop.rounds};
      proposals.push_back({advice, std::move(loop.edits)});
    }
    return proposals;
  }

 private:
  // The rounds of a loop that have one number of launches.
  struct Alike {
    std::int64_t bytes = 0;  // that the first of them touched
    std::int64_t rounds = 0;
  };

  struct Loop {
    std::int64_t rounds = 0;
    std::int64_t launches = 0;
    std::set<Site> sites;
    std::vector<Edit> edits;
    std::map<std::size_t, Alike> by_length;  // after the first round
    bool varying = false;
    bool unrolled = false;
    bool training = false;

    // Where the launches differ from round to round, as when values decide them, no graph can stand for them.
    bool recurs() const {
      const std::int64_t enough = std::max(kFewestRounds - 1, rounds / 2);
      return std::any_of(by_length.begin(), by_length.end(),
                         [&](const auto& item) { return item.second.rounds >= enough; });
    }

    // What most stands in the way of a graph.
    std::string_view obstacle() const {
      if (varying) return "varying";
      if (unrolled) return "unrolled";
      return training ? "training" : "";
    }
  };

  void add_round(std::uint32_t sort, std::span<const Journal::Index> round, bool unrolled) {
    if (round.size() < kFewestLaunches) return;
    Loop& loop = loops_[sort];
    std::int64_t bytes = 0;
    for (const Journal::Index index : round) {
      const Journal::Entry& entry = journal_.entries[index];
      loop.sites.insert(entry.site);
      loop.training |= entry.backward;
      for (const Journal::Touch& touch : journal_.touches_of(entry)) bytes += touch.bytes;
    }
    loop.launches += static_cast<std::int64_t>(round.size());
    loop.unrolled |= unrolled;
    if (loop.rounds++ == 0) return;  // the first round warms up
    Alike& alike = loop.by_length.try_emplace(round.size(), Alike{.bytes = bytes}).first->second;
    ++alike.rounds;
    loop.varying |= alike.bytes != bytes;
    for (const Journal::Index index : round.subspan(1)) loop.edits.push_back({.entry = index, .in_graph = true});
  }

  const Journal& journal_;
  const Sorts& sorts_;
  std::map<std::uint32_t, Loop> loops_;
};

}  // namespace

std::vector<Proposal> find_graphs(const Program& program) {
  const Journal& journal = program.journal;
  const Sorts sorts = sort_launches(journal);
  Bodies bodies(journal, sorts);
  std::vector<Journal::Index> stretch;
  std::map<Site, std::int64_t> outside;  // of any graph, though they may stand among its lines; and how often
  for (Journal::Index index = 0; index < journal.entries.size(); ++index) {
    const Journal::Entry& entry = journal.entries[index];
    const bool launch = entry.kind == Journal::Kind::launch;
    if (launch && has_pinned(journal, entry, false)) {
      ++outside[entry.site];  // an upload that nothing waits for can move out of the way
    } else if (launch && sorts.counts[sorts.of_entry[index]] >= kFewestRounds && can_be_captured(program, entry)) {
      stretch.push_back(index);
    } else if (launch || entry.kind == Journal::Kind::sync) {
      // The launch that reads a result back stays outside.
      if (!launch && !stretch.empty() && journal.entries[stretch.back()].site == entry.site) stretch.pop_back();
      if (!launch || entry.detour > Time{} || has_pinned(journal, entry, true)) ++outside[entry.site];
      bodies.add_stretch(stretch);
      stretch.clear();
    }
  }
  bodies.add_stretch(stretch);
  std::set<Site> recurring;
  for (const auto& [site, count] : outside) {
    if (count >= kFewestRounds) recurring.insert(site);
  }
  return bodies.take(recurring);
}

}  // namespace foothill

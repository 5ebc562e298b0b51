// Matches patterns along the flow of data between launches, and prices the operator that would replace each.
#include <map>
#include <unordered_map>

#include "advice/finders.h"
#include "advice/patterns.h"
#include "ops/table.h"

namespace foothill {
namespace {

using Index = Journal::Index;
using Members = std::vector<Index>;

constexpr std::string_view kCopies = "copy clone";
constexpr std::size_t kLongestChain = 16;

bool contains(const Members& members, Index index) {
  return std::find(members.begin(), members.end(), index) != members.end();
}

// Who reads whose results, among forward launches that stay on the device.
struct Flow {
  explicit Flow(const Journal& journal)
      : writer(journal.touches.size(), Journal::kNone),
        first_reader(journal.entries.size(), Journal::kNone),
        reads(journal.entries.size()) {
    std::unordered_map<std::uint64_t, Index> latest;
    for (Index index = 0; index < journal.entries.size(); ++index) {
      const Journal::Entry& entry = journal.entries[index];
      if (entry.kind != Journal::Kind::launch || entry.backward) continue;
      for (Index at = entry.first_touch; at < entry.first_touch + entry.touch_count; ++at) {
        const auto found = latest.find(journal.touches[at].allocation);
        if (journal.touches[at].use == Use::write || found == latest.end()) continue;
        writer[at] = found->second;
        if (reads[found->second]++ == 0) first_reader[found->second] = index;
      }
      for (const Journal::Touch& touch : journal.touches_of(entry)) {
        if (touch.use != Use::read && touch.place == Place::device) latest[touch.allocation] = index;
      }
    }
  }

  std::span<const Index> writers(const Journal::Entry& entry) const {
    return {writer.data() + entry.first_touch, entry.touch_count};
  }

  std::vector<Index> writer;        // by touch
  std::vector<Index> first_reader;  // by entry
  std::vector<std::int64_t> reads;  // likewise
};

class Matcher {
 public:
  explicit Matcher(const Program& program)
      : program_(program), entries_(program.journal.entries), flow_(program.journal), taken_(entries_.size()) {}

  // The launches of the pattern that starts here, ending with the one that gives its result; or none.
  Members match(const Pattern& pattern, Index start) {
    if (taken_[start]) return {};
    Members members{start};
    for (const Pattern::Step& step : std::span(pattern.chain).subspan(1)) {
      if (extend(members, step.operators, pattern.between)) continue;
      if (!step.optional) return {};
      break;
    }
    const Index last = members.back();
    const auto private_to_chain = [&](Index index) { return index == last || only_read_by(index, members); };
    if (!std::all_of(members.begin(), members.end(), private_to_chain)) return {};
    absorb_inputs(members, last, pattern.beside);
    absorb_inputs(members, start, kCopies);
    for (const Index index : members) taken_[index] = true;
    return members;
  }

  // Stands for the fused operator: as many bytes of each type go in and out, in rows as long.
  Launch fuse(const Members& members) const {
    Launch fused;
    std::map<std::uint64_t, Journal::Touch> inputs;
    for (const Index index : members) {
      const Journal::Entry& entry = entries_[index];
      std::map<std::uint64_t, std::int64_t> read;  // two views of one block add up within a launch only
      for (Index at = entry.first_touch; at < entry.first_touch + entry.touch_count; ++at) {
        const Journal::Touch& touch = program_.journal.touches[at];
        if (touch.use == Use::write || touch.place != Place::device || contains(members, flow_.writer[at])) continue;
        Journal::Touch& input = inputs.try_emplace(touch.allocation, touch).first->second;
        input.bytes = std::max(input.bytes, read[touch.allocation] += touch.bytes);
      }
      if (entry.cube_flops > 0) {
        Measures::OfAttention& attention = fused.measures.attention;
        (index == members.back() ? attention.value_products : attention.key_products) += entry.cube_flops / 2;
        if (index != members.back()) measure_scores(entry, fused);
      }
    }
    fused.operands.push_back(operand_of(result_of(entries_[members.back()])));
    for (auto& [allocation, touch] : inputs) {
      touch.use = Use::read;
      fused.operands.push_back(operand_of(touch));
    }
    return fused;
  }

 private:
  static Operand operand_of(const Journal::Touch& touch) {
    Operand operand;
    operand.use = touch.use == Use::read ? Use::read : Use::write;
    operand.dtype = touch.dtype;
    const std::int64_t elements = touch.bytes / item_bytes(touch.dtype);
    const std::int64_t row = elements % touch.row == 0 ? touch.row : elements;
    operand.shape = {elements / row, row};
    operand.footprint = {0, touch.bytes};
    return operand;
  }

  // The journal keeps no shapes, but the sizes and the arithmetic of the first product give those of attention.
  void measure_scores(const Journal::Entry& product, Launch& fused) const {
    std::vector<double> read;
    for (const Journal::Touch& touch : program_.journal.touches_of(product)) {
      if (touch.use == Use::read) read.push_back(static_cast<double>(operand_of(touch).shape.elements()));
    }
    const auto pairs = static_cast<double>(operand_of(result_of(product)).shape.elements());
    if (read.size() < 2 || pairs == 0) return;
    const double depth = product.cube_flops / 2 / pairs;
    const double rows = read.end()[-2] / depth;
    const double heads = read.back() / depth / (pairs / rows);
    fused.measures.attention = {1, heads, heads, rows, pairs, fused.measures.attention.key_products};
  }

  Journal::Touch result_of(const Journal::Entry& entry) const {
    for (const Journal::Touch& touch : program_.journal.touches_of(entry)) {
      if (touch.use != Use::read) return touch;
    }
    return {};
  }

  bool is(Index index, std::string_view operators) const {
    if (index == Journal::kNone || taken_[index] || !listed(operators, program_.op(entries_[index]))) return false;
    const auto touches = program_.journal.touches_of(entries_[index]);
    const auto copied = [](const Journal::Touch& touch) { return touch.place != Place::device; };
    return operators != kCopies || std::none_of(touches.begin(), touches.end(), copied);
  }

  bool extend(Members& members, std::string_view operators, std::string_view between) const {
    const std::size_t before = members.size();
    while (members.size() < kLongestChain) {
      const Index next = flow_.first_reader[members.back()];
      const bool found = is(next, operators);
      if (!found && !is(next, kCopies) && !is(next, between)) break;
      members.push_back(next);
      if (found) return true;
    }
    members.resize(before);
    return false;
  }

  bool only_read_by(Index index, const Members& members) const {
    std::int64_t reads = 0;
    for (const Index member : members) {
      const auto writers = flow_.writers(entries_[member]);
      reads += std::count(writers.begin(), writers.end(), index);
    }
    return reads == flow_.reads[index];
  }

  void absorb_inputs(Members& members, Index reader, std::string_view operators) const {
    for (const Index writer : flow_.writers(entries_[reader])) {
      if (is(writer, operators) && !contains(members, writer) && only_read_by(writer, members)) {
        members.insert(members.end() - 1, writer);
      }
    }
  }

  const Program& program_;
  const std::vector<Journal::Entry>& entries_;
  Flow flow_;
  std::vector<bool> taken_;
};

// It finds as much in L2 as the first of the launches that it replaces.
Time price_as(const Program& program, std::string_view name, Launch launch, const Journal::Entry& first) {
  const Op op{.name = std::string(name), .row = &row_of(name)};
  launch.op = &op;
  Work work = work_of(launch);
  work.missed_share = first.missed_share;
  return program.price(work);
}

// It reads the inputs and the result's gradient, and writes a gradient for each input.
Launch backward_of(Launch launch) {
  launch.operands.front().use = Use::read;
  for (std::size_t at = 1, count = launch.operands.size(); at < count; ++at) {
    Operand gradient = launch.operands[at];
    gradient.use = Use::write;
    launch.operands.push_back(gradient);
  }
  return launch;
}

struct Fusion {
  Proposal proposal;
  std::set<Site> result_sites;
  Time backward{};  // summed over the matches
};

// Backward launches have the sites of their forward ones. Of those, one stays for each match.
void fuse_backward(Fusion& fusion, Time dispatch, const Journal& journal, const std::map<Site, Members>& backward) {
  Members candidates;
  for (const Site site : fusion.proposal.advice.sites) {
    const auto found = backward.find(site);
    if (found == backward.end()) continue;
    for (const Index index : found->second) {
      if (fusion.result_sites.contains(journal.entries[index].site)) {
        candidates.push_back(index);
      } else {
        fusion.proposal.edits.push_back({.entry = index, .dropped = true});
      }
    }
  }
  const std::int64_t matches = fusion.proposal.advice.count;
  const std::size_t stride = std::max<std::size_t>(1, candidates.size() / matches);
  for (std::size_t at = 0; at < candidates.size(); ++at) {
    fusion.proposal.edits.push_back({.entry = candidates[at],
                                     .dropped = at % stride != 0,
                                     .duration = fusion.backward / matches,
                                     .dispatch = dispatch});
  }
}

}  // namespace

std::vector<Proposal> find_fusions(const Program& program) {
  std::vector<std::vector<const Pattern*>> starting(program.op_names.size());
  for (std::size_t op = 0; op < starting.size(); ++op) {
    for (const Pattern& pattern : patterns()) {
      if (listed(pattern.chain.front().operators, base_name(program.op_names[op]))) starting[op].push_back(&pattern);
    }
  }

  const auto& entries = program.journal.entries;
  Matcher matcher(program);
  std::map<std::pair<int, const Pattern*>, Fusion> found;
  std::map<Site, Members> backward;
  for (Index index = 0; index < entries.size(); ++index) {
    const Journal::Entry& entry = entries[index];
    if (entry.kind != Journal::Kind::launch) continue;
    if (entry.backward) backward[entry.site].push_back(index);
    if (entry.backward || program.line(entry) < 0) continue;
    for (const Pattern* pattern : starting[entry.op]) {
      const Members members = matcher.match(*pattern, index);
      if (members.empty()) continue;
      Fusion& fusion = found[{program.line(entry), pattern}];
      Advice& advice = fusion.proposal.advice;
      if (advice.count++ == 0) {
        advice = {.kind = "unfused", .detail = std::string(pattern->name), .count = 1};
        advice.launches = static_cast<std::int64_t>(members.size());
      }
      const Launch fused = matcher.fuse(members);
      for (const Index member : members) {
        fusion.proposal.involve(entries[member].site);
        fusion.proposal.edits.push_back({.entry = member, .dropped = member != members.back()});
      }
      fusion.proposal.edits.back().duration = price_as(program, pattern->fused, fused, entry);
      fusion.proposal.edits.back().dispatch = program.dispatch(pattern->fused);
      fusion.backward += price_as(program, pattern->fused_backward, backward_of(fused), entry);
      fusion.result_sites.insert(entries[members.back()].site);
    }
  }

  std::vector<Proposal> proposals;
  for (auto& [key, fusion] : found) {
    fuse_backward(fusion, program.dispatch(key.second->fused_backward), program.journal, backward);
    proposals.push_back(std::move(fusion.proposal));
  }
  return proposals;
}

}  // namespace foothill

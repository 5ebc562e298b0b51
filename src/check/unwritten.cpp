#include "check/unwritten.h"

namespace foothill {
namespace {

constexpr ByteMap::Mark kDefined = 0;
constexpr ByteMap::Mark kFresh = 1;
constexpr ByteMap::Mark kDerived = 2;

template <typename Visit>
void each_view(const Operand& operand, Visit visit) {
  if (!operand.picks) return visit(operand.footprint);
  for (const std::int64_t pick : *operand.picks) visit(operand.footprint.shifted(pick));
}

}  // namespace

void Unwritten::add(const Footprint& allocation, Site site) {
  if (allocation.empty()) return;
  marks_.assign(allocation, kFresh);
  fresh_[allocation.start()] = {.origin = site};
}

void Unwritten::define(const Footprint& bytes) {
  if (!empty() && marks_.marks_on(bytes) > 1U << kDefined) marks_.assign(bytes, kDefined);
}

void Unwritten::forget(const Footprint& block) {
  define(block);
  for (auto* lineages : {&fresh_, &derived_}) {
    auto next = lineages->lower_bound(block.start());
    while (next != lineages->end() && next->first < block.end()) next = lineages->erase(next);
  }
}

void Unwritten::run(const Launch& launch) {
  for (const Operand& operand : launch.accesses()) {
    if (empty()) break;
    if (!operand.writes() || operand.place != Place::device) continue;
    each_view(operand, [&](const Footprint& view) { define(view); });
  }
  if (launch.residue) add(*launch.residue);
}

void Unwritten::add(const Residue& residue) {
  for (const Residue::Part& part : residue.parts) {
    for (const auto& [start, bytes] : part.runs) marks_.assign({start, bytes}, kDerived);
    if (!part.runs.empty()) derived_[part.allocation] = residue.lineage;
  }
}

ByteMap::Marks Unwritten::marks_on(const Operand& operand) const {
  ByteMap::Marks marks = 0;
  if (operand.place == Place::device)
    each_view(operand, [&](const Footprint& view) { marks |= marks_.marks_on(view); });
  return marks;
}

Share Unwritten::share_of(const Operand& operand) const {
  const ByteMap::Marks marks = marks_on(operand);
  if (marks <= 1U << kDefined) return Share::none;
  return (marks & 1U << kDefined) != 0 ? Share::some : Share::all;
}

Lineage Unwritten::lineage_of(const Operand& operand) const {
  const auto& lineages = (marks_on(operand) & 1U << kDerived) != 0 ? derived_ : fresh_;
  const auto after = lineages.upper_bound(operand.footprint.start());
  return after == lineages.begin() ? Lineage{} : std::prev(after)->second;
}

std::vector<Residue::Run> Unwritten::runs_in(Address start, std::int64_t bytes) const {
  std::vector<Residue::Run> runs;
  marks_.each_run([&](Address from, std::int64_t length) { runs.push_back({from, length}); }, start, start + bytes);
  return runs;
}

Finding unwritten_use(const Lineage& lineage, const Launch& launch, std::string detail) {
  Finding finding{.rule = &rule("unwritten-memory"), .op = launch.op->name};
  finding.places.push_back({lineage.op != nullptr ? "left" : "allocated", lineage.origin});
  if (lineage.mixed != kNoSite && lineage.mixed != launch.site) finding.places.push_back({"mixed", lineage.mixed});
  finding.places.push_back({"at", launch.site});
  finding.detail = std::move(detail);
  if (lineage.op != nullptr) finding.detail += ", and " + lineage.op->name + " left it undefined";
  return finding;
}

}  // namespace foothill

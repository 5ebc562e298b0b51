#include "check/shadow.h"

namespace foothill {
namespace {

// Up to here an indexed access is cheaper as that many views.
constexpr std::size_t kFewPicks = 16;

}  // namespace

void Shadow::check_view(const Probe& probe, const Access* access, Conflicts& conflicts) {
  picks_.scan(probe, nullptr, conflicts);
  views_.scan(probe, access, conflicts);
  if (access != nullptr) views_.add(probe.footprint, *access, probe.settled);
}

void Shadow::check(const Probe& probe, const Picks& picks, const Access* access, Conflicts& conflicts) {
  if (!picks) return check_view(probe, access, conflicts);

  const auto each_pick = [&](auto visit) {
    for (const std::int64_t pick : *picks) {
      const Footprint one = probe.footprint.shifted(pick);
      visit(Probe{one, probe.writes, probe.after, probe.settled});
    }
  };
  if (picks->size() <= kFewPicks) return each_pick([&](const Probe& one) { check_view(one, access, conflicts); });

  // One look at the whole span nearly always shows that no pick needs a look of its own.
  const auto [low, high] = std::minmax_element(picks->begin(), picks->end());
  const Footprint span(probe.footprint.start() + *low, *high - *low + probe.footprint.extent());
  Conflicts possible;
  views_.scan({span, probe.writes, probe.after, probe.settled}, nullptr, possible);
  if (!possible.latest().empty()) each_pick([&](const Probe& one) { views_.scan(one, nullptr, conflicts); });
  picks_.scan(probe, picks.get(), conflicts);
  if (access != nullptr) picks_.add(probe.footprint, *picks, *access, probe.settled);
}

void Shadow::forget(const Footprint& range, const Clock& over) {
  views_.forget(range, over);
  picks_.forget(range, over);
}

}  // namespace foothill

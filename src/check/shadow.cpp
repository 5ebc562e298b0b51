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

  if (picks->size() <= kFewPicks) {
    for (const std::int64_t pick : *picks)
      check_view({probe.footprint.shifted(pick), probe.writes, probe.after, probe.settled}, access, conflicts);
    return;
  }
  views_.scan(probe, *picks, conflicts);
  picks_.scan(probe, picks.get(), conflicts);
  if (access != nullptr) picks_.add(probe.footprint, *picks, *access, probe.settled);
}

void Shadow::forget(const Footprint& range, const Clock& over) {
  views_.forget(range, over);
  picks_.forget(range, over);
}

}  // namespace foothill

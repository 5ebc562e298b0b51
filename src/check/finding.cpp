#include "check/finding.h"

namespace foothill {

Finding finding_of(const Race& race) {
  return {.rule = &rule(name(race.kind)),
          .places = {{"first", race.first.site, race.first}, {"second", race.second.site, race.second}},
          .episode = race.episode};
}

Finding missing_record_stream(const Access& use, Site freed) {
  return {&rule("missing-record-stream"),
          {{"use", use.site, use}, {"freed", freed}, {"allocated", use.allocation.site}}};
}

std::size_t Findings::add(Finding finding, Time now) {
  std::vector<Origin> origins;
  origins.reserve(finding.places.size());
  for (const auto& [role, site, access] : finding.places) {
    origins.emplace_back(site, access ? access->op->id : 0, access ? access->replay_site : kNoSite);
  }
  const auto [known, fresh] =
      index_.try_emplace({finding.rule, std::move(origins), finding.op, finding.detail}, all_.size());
  ++total_;
  if (!fresh) {
    ++all_[known->second].count;
    return known->second;
  }
  finding.time = now;
  all_.push_back(std::move(finding));
  return known->second;
}

}  // namespace foothill

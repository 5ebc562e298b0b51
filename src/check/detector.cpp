#include "check/detector.h"

#include <algorithm>

namespace foothill {
namespace {

Access access_of(const Launch& launch, const Operand& operand, std::uint64_t sequence, Tick tick) {
  return {.op = launch.op,
          .sequence = sequence,
          .tick = tick,
          .stream = launch.stream,
          .site = launch.site,
          .replay_site = launch.replay_site,
          .position = operand.position,
          .backward = launch.backward,
          .writes = operand.writes(),
          .place = operand.place,
          .dtype = operand.dtype,
          .shape = operand.shape,
          .address = operand.footprint.start(),
          .allocation = operand.allocation};
}

RaceKind kind_of(const Access& first, const Operand& second) {
  // A graph reuses its own blocks by design; a clash between replays is not the allocator's doing.
  if (first.allocation.id != second.allocation.id && !first.allocation.in_graph) return RaceKind::memory_reuse;
  if (!first.writes) return RaceKind::write_after_read;
  return second.writes() ? RaceKind::write_after_write : RaceKind::read_after_write;
}

}  // namespace

void Detector::add_region(Address start, std::int64_t bytes) { regions_[start].end = start + bytes; }

Shadow* Detector::shadow_at(Address address) {
  auto region = regions_.upper_bound(address);
  if (region == regions_.begin()) return nullptr;
  --region;
  return address < region->second.end ? &region->second.shadow : nullptr;
}

std::vector<Race> Detector::launch(const Launch& launch, std::uint64_t sequence, Tick tick, Order& order) {
  return check(launch, sequence, tick, order.clock(launch.stream), order.host());
}

std::vector<Race> Detector::host_access(const Launch& launch, std::uint64_t sequence, const Order& order) {
  return check(launch, sequence, {}, order.host(), order.host());
}

std::vector<Race> Detector::check(const Launch& launch, std::uint64_t sequence, Tick tick, const Clock& after,
                                  const Clock& settled) {
  // The host's own accesses are over before anything later is issued, so they need no memory.
  const bool on_stream = launch.stream != kHost;
  std::vector<Race> found;
  for (const Operand& operand : launch.accesses()) {
    if (operand.place == Place::host || operand.footprint.empty()) continue;
    Shadow* shadow = shadow_at(operand.footprint.start());
    if (shadow == nullptr) continue;

    const Access access = access_of(launch, operand, sequence, tick);
    Conflicts conflicts;
    shadow->check({operand.footprint, access.writes, after, settled}, operand.picks, on_stream ? &access : nullptr,
                  conflicts);
    looks_ += conflicts.looks;
    for (const Access& first : conflicts.latest()) {
      // `x.mul_(x)` against one earlier launch is one race, not two.
      const bool known = std::any_of(found.begin(), found.end(),
                                     [&](const Race& race) { return race.first.sequence == first.sequence; });
      if (!known)
        place_in_episode(found.emplace_back(Race{.kind = kind_of(first, operand), .first = first, .second = access}));
    }
    if (operand.place == Place::device && operand.allocation.stream != launch.stream && !operand.allocation.in_graph &&
        launch.replay_site == kNoSite) {
      note_guest(access);
    }
  }
  return found;
}

void Detector::place_in_episode(Race& race) {
  Episode& episode = episodes_[{handle(race.first.stream), handle(race.second.stream)}];
  if (episode.id == 0 || race.first.sequence >= episode.until) episode = {++episode_count_, race.second.sequence};
  race.episode = episode.id;
}

void Detector::note_guest(const Access& access) {
  std::vector<Access>& uses = guests_[access.allocation.id];
  const auto same =
      std::find_if(uses.begin(), uses.end(), [&](const Access& use) { return use.stream == access.stream; });
  if (same == uses.end()) {
    uses.push_back(access);
  } else {
    *same = access;
  }
}

std::vector<Access> Detector::unrecorded_uses(const Allocation& allocation, std::span<const Stream> recorded,
                                              Order& order) {
  const auto guests = guests_.find(allocation.id);
  if (guests == guests_.end()) return {};
  std::vector<Access> uses = guests->second;
  const Clock& owner = order.clock(allocation.stream);
  std::erase_if(uses, [&](const Access& use) {
    // The allocator waits for each recorded stream, and so for all that those have waited for.
    const auto follows = [&](Stream stream) { return stream == use.stream || order.clock(stream).covers(use.tick); };
    return owner.covers(use.tick) || std::ranges::any_of(recorded, follows);
  });
  return uses;
}

std::vector<Access> Detector::free(const Allocation& allocation, std::span<const Stream> recorded, Order& order) {
  if (guests_.empty()) return {};
  std::vector<Access> uses = unrecorded_uses(allocation, recorded, order);
  guests_.erase(allocation.id);
  return uses;
}

void Detector::forget(const Footprint& range, const Clock& over) {
  if (Shadow* shadow = shadow_at(range.start())) shadow->forget(range, over);
}

std::size_t Detector::size() const {
  std::size_t total = guests_.size();
  for (const auto& [start, region] : regions_) total += region.shadow.size();
  return total;
}

}  // namespace foothill

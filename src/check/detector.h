#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <unordered_map>
#include <vector>

#include "check/order.h"
#include "check/race.h"
#include "check/shadow.h"

namespace foothill {

// Finds races among launches and host accesses, given the order between them.
class Detector {
 public:
  // Only memory inside a region is checked.
  void add_region(Address start, std::int64_t bytes);
  void drop_region(Address start) { regions_.erase(start); }

  // Checks the launch that `order` has just given `tick`. Returns its races, repeated ones included.
  std::vector<Race> launch(const Launch& launch, std::uint64_t sequence, Tick tick, Order& order);
  // Checks what the host reads and writes now; the launch's stream is kHost.
  std::vector<Race> host_access(const Launch& launch, std::uint64_t sequence, const Order& order);

  // Uses on other streams that a free would leave unprotected.
  std::vector<Access> unrecorded_uses(const Allocation& allocation, std::span<const Stream> recorded, Order& order);
  // Returns those uses, and ends the allocation.
  std::vector<Access> free(const Allocation& allocation, std::span<const Stream> recorded, Order& order);
  bool shared_between_streams(const Allocation& allocation) const { return guests_.contains(allocation.id); }
  // The allocator has seen `over` happen, and may hand the range out again.
  void forget(const Footprint& range, const Clock& over);

  // Accesses remembered: the measure of the detector's memory.
  std::size_t size() const;
  // How often one of them has been looked at: the measure of its time.
  std::size_t looks() const { return looks_; }

 private:
  struct Region {
    Address end = 0;
    Shadow shadow;
  };
  struct Episode {
    std::uint64_t id = 0;
    std::uint64_t until = 0;  // sequence number at its first race
  };

  Shadow* shadow_at(Address address);
  std::vector<Race> check(const Launch& launch, std::uint64_t sequence, Tick tick, const Clock& after,
                          const Clock& settled);
  void place_in_episode(Race& race);
  void note_guest(const Access& access);

  std::map<Address, Region> regions_;
  // By allocation: its last use on each stream other than its own.
  std::unordered_map<std::uint64_t, std::vector<Access>> guests_;

  std::map<std::pair<std::int64_t, std::int64_t>, Episode> episodes_;  // by the two streams' handles
  std::uint64_t episode_count_ = 0;
  std::size_t looks_ = 0;
};

}  // namespace foothill

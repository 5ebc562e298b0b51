#pragma once

#include <cstdint>
#include <unordered_map>
#include <utility>
#include <vector>

#include "launch/site.h"
#include "timeline/digest.h"

namespace foothill {

// What a block is to a training job. The last two are told by their lives: activations last less than a step.
enum class Role : std::uint8_t { weights, gradients, optimizer, activations, buffers };

// One device's memory over time, and whose it was at the peak.
class Occupancy {
 public:
  struct Owner {
    Site site = kNoSite;
    Role role = Role::buffers;
    auto operator<=>(const Owner&) const = default;
  };
  struct Holding {
    std::int64_t bytes = 0;
    std::int64_t blocks = 0;
  };

  // A block is allocated, or freed if `bytes` is negative. Allocations are numbered in order.
  void add(Owner owner, std::uint64_t allocation, std::int64_t bytes, std::int64_t reserved_bytes, Time now);
  // A live block turns out to have another role, and to have had it all along.
  void recast(Owner owner, std::uint64_t allocation, std::int64_t bytes, Role role);

  std::int64_t peak_bytes() const { return peak_bytes_; }
  Time peak_time() const { return peak_time_; }
  // At the first time that the peak was reached.
  std::vector<std::pair<Owner, Holding>> at_peak() const;
  const std::vector<Level>& curve() const { return curve_.samples(); }

 private:
  // A copy of all sites at each new peak would be too slow. So each site makes its own, at its
  // first change after a peak.
  struct Account {
    Holding now;
    Holding at_peak;
    std::int64_t peak_bytes = 0;  // tells which peak that was
  };

  struct Hash {
    std::size_t operator()(Owner owner) const {
      return std::size_t{owner.site} * 8 + static_cast<std::size_t>(owner.role);
    }
  };

  Account& account_of(Owner owner);

  std::unordered_map<Owner, Account, Hash> accounts_;
  std::uint64_t peak_allocation_ = 0;
  std::int64_t bytes_ = 0;
  std::int64_t peak_bytes_ = 0;
  Time peak_time_{};
  Digest<Level> curve_;
};

}  // namespace foothill

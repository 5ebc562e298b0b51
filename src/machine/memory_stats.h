#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

namespace foothill {

struct Counter {
  std::int64_t current = 0;
  std::int64_t peak = 0;
  std::int64_t allocated = 0;
  std::int64_t freed = 0;

  void add(std::int64_t amount) {
    current += amount;
    peak = std::max(peak, current);
    (amount > 0 ? allocated : freed) += std::abs(amount);
  }
};

// One device's allocator statistics, under the names and in the order that PyTorch gives them.
struct MemoryStats {
  enum Quantity : std::uint8_t {
    allocation,
    segment,
    active,
    inactive_split,
    allocated_bytes,
    reserved_bytes,
    active_bytes,
    inactive_split_bytes,
    requested_bytes,
  };
  static constexpr std::array<std::string_view, 9> kQuantities{
      "allocation",      "segment",        "active",       "inactive_split",
      "allocated_bytes", "reserved_bytes", "active_bytes", "inactive_split_bytes",
      "requested_bytes"};
  static constexpr std::array<std::string_view, 3> kPools{"all", "small_pool", "large_pool"};

  std::array<std::array<Counter, kPools.size()>, kQuantities.size()> counters{};
  std::int64_t retries = 0;
  std::int64_t failures = 0;
  // Over the whole run, whatever the program resets.
  std::int64_t highest_allocated_bytes = 0;
  std::int64_t highest_reserved_bytes = 0;

  std::int64_t operator[](Quantity quantity) const { return counters[quantity][0].current; }

  void add(Quantity quantity, bool small, std::int64_t amount) {
    counters[quantity][0].add(amount);
    counters[quantity][small ? 1 : 2].add(amount);
  }

  void reset_peaks() {
    for (auto& pools : counters) {
      for (Counter& counter : pools) counter.peak = counter.current;
    }
  }

  void reset_totals() {
    for (auto& pools : counters) {
      for (Counter& counter : pools) counter.allocated = counter.freed = 0;
    }
    retries = failures = 0;
  }
};

}  // namespace foothill

#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "check/view_log.h"

namespace foothill {

// Pending accesses through long index tensors.
//
// They are kept whole, in order of issue for each stream, and compared only with accesses that they
// are not ordered with. A program on one stream so pays for little more than a copy of its indices.
// Where many of them are compared again and again, they are spread out, as one view for each pick.
class PickLog {
 public:
  // `picks` is null for a plain view.
  void scan(const Probe& probe, const std::vector<std::int64_t>* picks, Conflicts& conflicts);
  void add(const Footprint& footprint, const std::vector<std::int64_t>& picks, const Access& access,
           const Clock& settled);
  // Drops the accesses within `range` that `over` covers.
  void forget(const Footprint& range, const Clock& over);
  std::size_t size() const;

 private:
  struct Entry {
    Footprint footprint;
    std::vector<std::int64_t> picks;
    bool sorted = false;
    Access access;
  };

  static constexpr std::size_t kFirstCompaction = std::size_t{1} << 20;

  // The reads of a stream, or its writes.
  struct Lane {
    std::uint32_t index = 0;
    bool writes = false;
    std::deque<Entry> entries;
    std::size_t picks = 0;
    std::size_t looks = 0;  // deep into it
    std::size_t compact_at = kFirstCompaction;
  };

  static void compact(Lane& lane);
  void spread(Lane& lane, const Clock& settled);

  std::vector<Lane> lanes_;
  ViewLog spread_;
};

}  // namespace foothill

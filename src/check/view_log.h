#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "check/conflicts.h"

namespace foothill {

// Pending accesses through strided views, found by address in logarithmic time.
//
// An access is dropped once the host knows that it is over, or once a later one that is ordered
// after it makes it redundant, so the log grows with distinct views and not with launches.
class ViewLog {
 public:
  // Finds conflicts. With `superseding`, the caller promises to add the probe afterwards, as that access.
  void scan(const Probe& probe, const Access* superseding, Conflicts& conflicts);
  void add(const Footprint& footprint, const Access& access, const Clock& settled);
  // Drops the accesses within `range` that `over` covers.
  void forget(const Footprint& range, const Clock& over);
  std::size_t size() const { return size_; }

 private:
  struct Entry {
    Footprint footprint;
    Access access;
  };
  using Key = std::pair<Address, std::uint32_t>;  // start, lane

  // Entries of like size and equal period, so that only near neighbours can touch a given byte.
  struct Shelf {
    bool writes = false;
    std::int64_t period = 0;
    int size_class = 0;
    std::int64_t max_extent = 0;
    std::int64_t max_row_extent = 0;
    std::multimap<Key, Entry> entries;
  };

  template <typename Drop>
  void visit_near(Shelf& shelf, const Footprint& footprint, Drop drop);
  Shelf& shelf_for(const Footprint& footprint, bool writes);
  void sweep(const Clock& settled);

  static constexpr std::size_t kFirstSweep = 256;
  static constexpr std::size_t kFirstShelfSweep = 16;

  std::vector<Shelf> shelves_;
  std::size_t size_ = 0;
  std::size_t sweep_at_ = kFirstSweep;
  std::size_t shelf_sweep_at_ = kFirstShelfSweep;
};

}  // namespace foothill

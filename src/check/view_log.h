#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "check/conflicts.h"

namespace foothill {

// Pending accesses through strided views.
//
// A probe can race only with those that are both near it and not ordered with it. They are indexed by address and by
// time, and a search costs as much as the shorter of the two ways.
//
// An access is dropped once the host knows that it is over, or once a later one that is ordered
// after it makes it redundant, so the log grows with distinct views and not with launches.
class ViewLog {
 public:
  ViewLog() = default;
  ViewLog(const ViewLog&) = delete;
  ViewLog& operator=(const ViewLog&) = delete;

  // Finds conflicts. With `superseding`, the caller promises to add the probe afterwards, as that access.
  void scan(const Probe& probe, const Access* superseding, Conflicts& conflicts);
  // Likewise for the probe shifted by each of the picks.
  void scan(const Probe& probe, std::span<const std::int64_t> picks, Conflicts& conflicts);
  // A stream's reads must come in order of issue, and so must its writes.
  void add(const Footprint& footprint, const Access& access, const Clock& settled);
  // Drops the accesses within `range` that `over` covers.
  void forget(const Footprint& range, const Clock& over);
  std::size_t size() const { return size_; }

 private:
  struct Entry {
    Footprint footprint;
    Access access;
    // Among the reads of its stream, or among the writes.
    Entry* older = nullptr;
    Entry* newer = nullptr;
  };
  struct Key {
    Address start = 0;
    std::uint32_t lane = 0;
    std::int64_t extent = 0;
    auto operator<=>(const Key&) const = default;
  };
  using Entries = std::multimap<Key, Entry>;

  // Entries of like size and equal period, so that only near neighbours can touch a given byte.
  struct Shelf {
    bool writes = false;
    std::int64_t period = 0;
    int size_class = 0;
    std::int64_t max_extent = 0;
    std::int64_t max_row_extent = 0;
    Entries entries;
  };

  // Each of these gives up after so many steps in one place, and then returns false.
  template <typename Drop>
  bool visit_near(Shelf& shelf, const Footprint& footprint, std::size_t patience, Drop drop);
  bool scan_near(const Probe& probe, const Access* superseding, std::size_t patience, Conflicts& conflicts);
  bool scan_unordered(const Probe& probe, std::size_t patience, Conflicts& conflicts) const;

  Entry*& newest_like(const Access& access);
  void link(Entry& entry);
  void unlink(const Entry& entry);
  Entries::iterator erase(Shelf& shelf, Entries::iterator at);
  Shelf& shelf_for(const Footprint& footprint, bool writes);
  void sweep(const Clock& settled);

  static constexpr std::size_t kFirstSweep = 256;
  static constexpr std::size_t kFirstShelfSweep = 16;

  std::vector<Shelf> shelves_;
  std::vector<Entry*> newest_;  // of each lane, the read and then the write
  std::size_t size_ = 0;
  std::size_t sweep_at_ = kFirstSweep;
  std::size_t shelf_sweep_at_ = kFirstShelfSweep;
};

}  // namespace foothill

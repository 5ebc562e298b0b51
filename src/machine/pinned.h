#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <tuple>
#include <vector>

#include "machine/catalog.h"
#include "machine/pages.h"
#include "machine/streams.h"

namespace foothill {

// Pinned host memory, and the copies to and from it that are in flight.
//
// The backend reports what PyTorch's operators touch. For everything else, NumPy above all, each page
// that such a copy reaches is protected, and raw_access.h reports what faults on it.
class Pinned {
 public:
  Pinned(Catalog& catalog, Streams& streams);

  Address allocate(std::int64_t bytes, Site site);
  void free(Address start);
  // The allocation that holds the address, if it is pinned.
  std::optional<Allocation> find(Address address) const;

  // The launch with this tick uses the pinned operand.
  void watch(const Operand& operand, Tick tick);
  // Ends the watch on the copies that the host now knows to be over.
  void settle();
  bool in_flight() const { return !transfers_.empty(); }

  // Between the two, these bytes can be touched without a fault.
  void hold(const Footprint& bytes);
  void unhold(const Footprint& bytes);
  // Whether touching these bytes would race.
  bool is_busy(const Footprint& bytes, bool writes);
  // The host is about to touch the launch's operands, or these bytes.
  void touch(const Launch& host_access);
  void touch(const Footprint& bytes, bool writes, Site site);

  // Gives up the watch on the pages that the span reaches.
  void unwatch(const Footprint& span);
  // Whether some copy has gone unwatched, so that a race with it may have been missed.
  bool has_lapsed() const { return has_lapsed_; }
  // For the child of a fork, which shares no copy with its parent.
  void abandon();

 private:
  using Key = std::tuple<std::uint32_t, std::uint64_t, Address>;  // the tick's lane and count, and the first byte
  struct Buffer {
    std::unique_ptr<Pages> pages;
    Allocation allocation;
    std::set<std::pair<Address, Key>> transfers;  // by their first bytes
    std::int64_t longest = 0;                     // extent of any of them
  };
  struct Transfer {
    Footprint bytes;
    bool is_download = false;
  };

  Buffer* buffer_at(Address address);
  static std::vector<Key> starting_in(const Buffer& buffer, Address from, Address to);
  std::vector<Key> racing_with(const Footprint& bytes, bool writes);
  void drop(const Key& key);
  void count(Buffer& buffer, const Footprint& span, Pages::User user, int change);

  Streams& streams_;
  const Op& host_read_;
  const Op& host_write_;
  std::map<Address, Buffer> buffers_;
  std::uint64_t buffer_count_ = 0;
  std::map<Key, Transfer> transfers_;
  std::size_t changes_ = 0;  // of protection, while many copies are in flight
  bool is_blanketed_ = false;
  bool has_lapsed_ = false;
};

}  // namespace foothill

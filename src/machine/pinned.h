#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "machine/streams.h"

namespace foothill {

// Pinned host memory, and a watch on it while copies are in flight.
//
// The backend reports what PyTorch's operators touch. The watch is for everything else, NumPy above
// all. Pages that lie wholly inside a copy are protected, so that a touch faults and gives its line.
// A page shared with other data never is: a system call on the neighbour would fail, and break a
// correct program. There an upload is watched by checksum, and a download not at all.
class Pinned {
 public:
  Pinned(Catalog& catalog, Streams& streams);
  ~Pinned();
  Pinned(const Pinned&) = delete;
  Pinned& operator=(const Pinned&) = delete;

  Address allocate(std::int64_t bytes, Site site);
  void free(Address start);
  // The allocation that holds the address, if it is pinned.
  std::optional<Allocation> find(Address address) const;

  // Brackets the backend's own copy to or from these bytes.
  void hold(const Footprint& footprint, Site site);
  void unhold(const Footprint& footprint);
  // The launch with this tick uses the pinned operand.
  void watch(const Operand& operand, Tick tick);
  // Call before the host learns that `over` has happened, and rearm() after.
  void settle(const Clock& over, Site site);
  void rearm();
  // Checks the checksums of copies still in flight, as the program ends.
  void verify_all();

  // The host is about to touch the launch's operands.
  void touch(const Launch& host_access);
  // The host has faulted on pinned memory. Lifts the protection so that it can go on.
  void fault(Address address, bool writes, Site site);
  // For the child of a fork, which shares no copy with its parent.
  void abandon();

  bool in_flight() const { return !armed_.empty() || !waiting_.empty(); }

 private:
  struct Buffer {
    std::int64_t bytes = 0;
    Allocation allocation;
  };
  struct Transfer {
    Operand operand;
    Tick tick;
    Footprint pages;  // protected
    std::size_t checksum = 0;
  };
  using Armed = std::map<Address, Transfer>;

  Armed::iterator first_reaching(Address address);
  bool arm(Transfer& transfer);
  Transfer disarm(Armed::iterator& at);
  bool verify(const Transfer& transfer, Site site);
  void report(const Transfer& transfer, const Op& op, Use use, Site site);
  static std::size_t checksum(const Transfer& transfer);

  Streams& streams_;
  const Op& host_read_;
  const Op& host_write_;
  const Op& earlier_host_write_;
  std::map<Address, Buffer> buffers_;
  std::uint64_t buffer_count_ = 0;
  // No two armed transfers overlap, so each is guarded without regard to the others. One that a
  // later copy overlaps waits until that copy is over.
  Armed armed_;
  std::deque<Transfer> waiting_;
  std::vector<Footprint> held_;
};

}  // namespace foothill

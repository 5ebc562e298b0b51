#pragma once

#include <cstdint>
#include <deque>
#include <map>

#include "check/contents.h"
#include "check/unwritten.h"
#include "machine/heap.h"
#include "machine/streams.h"
#include "timeline/occupancy.h"

namespace foothill {

struct Request {
  std::int64_t bytes = 0;
  Stream stream;
  PoolId pool = 0;
  Site site = kNoSite;
  bool in_graph = false;
};

// Device memory: the heaps, and when a freed block may be used again.
class Memory {
 public:
  Memory(const Chip& chip, int devices, HeapSettings settings, Streams& streams, Contents& contents,
         Unwritten& unwritten, Outbox& outbox);

  // Throws OutOfMemory once the cache has been emptied in vain.
  Block& allocate(const Request& request);
  // After that, takes as little more than the device has as it can. Null if it would be many times as much.
  Block* overdraw(const Request& request);
  // The block that allocate() would give, or null, for a buffer that may turn out to be a result.
  // It must be either committed or given back.
  Block* borrow(const Request& request, bool grow);
  void commit(Block& block, const Request& request);
  void give_back(Block& block) { heap(block.segment->stream.device).release(block); }
  void free(Block& block, Site site);

  // For buffers outside the heap. Negative bytes are given back.
  void set_aside(int device, std::int64_t bytes);

  void recast(Block& block, Role role);
  // At the end of a step: what has lived through all of it is no activation.
  void age(std::int64_t step);

  void record_stream(Block& block, Stream stream);
  void erase_stream(Block& block, Stream stream);
  void empty_cache();

  // A pool keeps its memory for as long as it has users.
  PoolId new_pool() { return ++pool_count_; }
  void use_pool(PoolId pool) { ++pool_users_[pool]; }
  void leave_pool(PoolId pool);

  // The allocated block that holds the address, or null.
  Block* find(Address address);
  // What freeing every live block now would be warned of.
  std::vector<Access> unrecorded_uses();
  Heap& heap(int device) { return heaps_.at(device); }
  const std::deque<Heap>& heaps() const { return heaps_; }
  const std::vector<Occupancy>& occupancies() const { return occupancies_; }

 private:
  struct Draining {
    Block* block;
    Mark until;
  };

  void account(const Block& block, std::int64_t bytes);
  void release_drained();
  void empty_cache(int device);
  std::string explain_failure(const Request& request);

  const Chip& chip_;
  Streams& streams_;
  Contents& contents_;
  Unwritten& unwritten_;
  Outbox& outbox_;
  std::deque<Heap> heaps_;
  std::vector<Occupancy> occupancies_;  // by device
  std::multimap<Time, Draining> draining_;
  std::map<PoolId, int> pool_users_;
  PoolId pool_count_ = 0;
  std::uint64_t allocation_count_ = 0;
  std::int64_t aged_step_ = 0;
  std::array<std::uint64_t, 2> step_ends_{};  // the last allocation of that step, and of the one before
};

}  // namespace foothill

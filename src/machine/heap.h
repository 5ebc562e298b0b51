#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "launch/launch.h"
#include "machine/mapping.h"
#include "machine/memory_stats.h"
#include "timeline/occupancy.h"

namespace foothill {

// Blocks are reused only within their pool. 0 is the default; graphs and MemPool have their own.
using PoolId = std::int64_t;

struct Segment;

// What has become of an allocation that a graph uses.
struct Fate {
  std::optional<Site> freed;
};

struct Block {
  enum class State : std::uint8_t {
    free,
    taken,  // set aside, but not in the statistics
    allocated,
    draining,  // freed, and waiting for the streams recorded on it
  };

  Segment* segment = nullptr;
  std::list<Block>::iterator self;
  Address start = 0;
  std::int64_t bytes = 0;
  std::int64_t requested_bytes = 0;
  std::int64_t warm_bytes = 0;  // of a free block: how far from its start the host may still hold its pages
  State state = State::free;
  Role role = Role::buffers;
  Allocation allocation;
  std::vector<Stream> recorded;
  std::shared_ptr<Fate> fate;
};

// What the allocator gets from the driver. An ordinary segment is a single page; an expandable one
// spans the whole device and holds only the pages that blocks have touched.
struct Segment {
  std::uint64_t id = 0;
  Stream stream;
  PoolId pool = 0;
  bool small = false;
  std::shared_ptr<Mapping> mapping;
  std::int64_t page_bytes = 0;
  std::vector<bool> held;  // by page
  std::list<Block> blocks;
};

struct HeapSettings {
  bool caching = true;
  bool expandable_segments = false;
  std::int64_t max_split_bytes = std::numeric_limits<std::int64_t>::max();
  std::int64_t max_unsplit_slack = 20 << 20;  // by which a block too big to split may exceed a request
  std::int64_t large_segment_bytes = 20 << 20;
  // Into how many sizes each doubling of a request is rounded, from 1 MiB and less on. 0 is as fine as can be.
  std::array<int, 16> divisions{};
  bool is_sparse = false;  // few blocks are ever written, so a freed one is not worth its pages
};

// One device's caching allocator: best fit within a stream and a pool, with the real size classes.
class Heap {
 public:
  using OnSegment = std::function<void(const Segment&, bool added)>;

  Heap(std::int64_t capacity, HeapSettings settings, OnSegment on_segment);

  // Before its first request.
  void configure(const HeapSettings& settings) { settings_ = settings; }
  const HeapSettings& settings() const { return settings_; }

  // The block that a request gets, or null if that would exceed the limit, or needs a new segment
  // and may not `grow`. It counts only once it is committed; until then release() leaves no trace.
  Block* take(std::int64_t bytes, Stream stream, PoolId pool, bool grow = true);
  void commit(Block& block);
  // The program has freed the block. It stays out of use until release().
  void retire(Block& block);
  void release(Block& block);
  // Returns unused memory to the driver, except that of pools for which `keep` is true.
  void trim(const std::function<bool(PoolId)>& keep);

  // The block that holds the address, or null.
  Block* find(Address address);
  const std::map<Address, Segment>& segments() const { return segments_; }

  template <typename Visit>
  void each_allocated(Visit visit) {
    for (auto& [start, segment] : segments_) {
      for (Block& block : segment.blocks) {
        if (block.state == Block::State::allocated) visit(block);
      }
    }
  }

  // What the device has not given to anyone. It is negative in an overdraft.
  std::int64_t free_bytes() const { return capacity_ - outside_bytes - stats[MemoryStats::reserved_bytes]; }
  std::int64_t usable_bytes() const { return std::min(limit_bytes, capacity_ - outside_bytes); }
  void note_room() {
    least_room_bytes = std::min(least_room_bytes, usable_bytes() - stats[MemoryStats::reserved_bytes]);
  }

  MemoryStats stats;
  std::int64_t limit_bytes;          // as the program sets it
  std::int64_t outside_bytes = 0;    // the driver's, and the buffers of process groups
  std::int64_t overdraft_bytes = 0;  // that it may take beyond what is usable
  std::int64_t least_room_bytes;
  std::int64_t lacking_bytes = 0;  // for the last request that failed

 private:
  struct Key {
    PoolId pool;
    int stream;
    bool small;
    std::int64_t bytes;
    std::uint64_t segment;  // not its address, so that every run places blocks alike
    Address start;
    auto operator<=>(const Key&) const = default;
  };

  static Key key_of(const Block& block);
  static std::int64_t missing_bytes(const Block& block, std::int64_t bytes);
  Block* best_fit(const Key& wanted);
  Block* add_segment(const Key& wanted, Stream stream);
  bool should_split(const Block& block, std::int64_t bytes) const;
  void list(Block& block);
  void unlist(Block& block);
  void count_splits(bool small);
  void limit_warm_bytes(Block& latest);
  void cool(Block& block);
  void drop_free_pages(Segment& segment);
  void drop_if_empty(Segment& segment);

  std::int64_t capacity_;
  HeapSettings settings_;
  OnSegment on_segment_;
  std::map<Address, Segment> segments_;
  std::uint64_t segment_count_ = 0;
  std::map<Key, Block*> free_;
  std::int64_t warm_bytes_ = 0;                  // of those
  std::map<Key, Block*>::node_type spare_node_;  // saves two trips to malloc in every launch
  // Free blocks that share their segment, and their bytes, in the large and in the small class.
  std::array<std::pair<std::int64_t, std::int64_t>, 2> splits_{};
};

}  // namespace foothill

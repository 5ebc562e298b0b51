#pragma once

#include <cstdint>
#include <iosfwd>
#include <limits>
#include <span>
#include <vector>

#include "launch/launch.h"
#include "ops/work.h"
#include "timeline/timeline.h"

namespace foothill {

// What a program asked of its streams, in order: enough to draw the timeline, and to replay it.
struct Journal {
  using Index = std::uint32_t;
  static constexpr Index kNone = std::numeric_limits<Index>::max();
  // As a stream's index in a record: the end of all work on its device.
  static constexpr int kEveryStream = -1;

  enum class Kind : std::uint8_t {
    launch,
    record,  // of an event on the stream
    wait,    // by the stream, for `event`
    sync,    // by the host, for `event` if there is one
    shield,  // record_stream: the stream's uses of the block are safe from its reuse
    free,    // of a block that other streams have used, to its own stream
  };

  struct Touch {
    std::uint64_t allocation = 0;
    std::int64_t bytes = 0;
    DType dtype = DType::float32;
    Place place = Place::device;
    Use use = Use::read;
    std::int32_t row = 1;  // the size of its last axis
  };

  struct Entry {
    Kind kind = Kind::launch;
    bool backward = false;
    bool replayed = false;  // by a graph
    Slow slow = Slow::no;
    std::uint32_t op = 0;
    float missed_share = 1;  // of its bytes, in L2
    Stream stream;
    Site site = kNoSite;
    Index event = kNone;  // the entry that recorded it
    Index first_touch = 0;
    Index touch_count = 0;
    Time calls{};   // that the host made before it, and that launched nothing
    Interval host;  // the dispatch or the sync; empty for all but the first kernel of a replay
    Interval run;
    Time detour{};     // the part of `run` spent on a trip through the CPU, which the host waits for
    Time sync_cost{};  // of a sync, or of that wait
    Time usual{};      // what `run` would take off its slow path
    double cube_flops = 0;
    std::int64_t allocated_bytes = 0;  // on its device
  };

  std::span<const Touch> touches_of(const Entry& entry) const {
    return {touches.data() + entry.first_touch, entry.touch_count};
  }

  std::vector<Entry> entries;
  std::vector<Touch> touches;
  std::vector<std::int64_t> missed;  // by site: entries that came after the limit
};

// As raw bytes, for another process of the same installation.
void write(std::ostream& file, const Journal& journal);
// Throws std::runtime_error if the file ends early.
Journal read_journal(std::istream& file);

}  // namespace foothill

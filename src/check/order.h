#pragma once

#include <cstdint>
#include <optional>

#include "check/clock.h"
#include "launch/stream.h"

namespace foothill {

// Happens-before over streams, events and the host.
//
// All threads share one host clock. Python's queues and locks are invisible here, so a clock per
// thread would call every hand-over between threads a race.
class Order {
 public:
  // What the next launch on the stream comes after. An event is a copy of this.
  const Clock& clock(Stream stream) { return lane(stream).clock; }
  // What the host knows to be over.
  const Clock& host() const { return host_; }

  Tick launch(Stream stream);
  void wait(Stream stream, const Clock& event) { lane(stream).clock.join(event); }
  void synchronize(const Clock& event);

 private:
  struct Lane {
    Clock clock;
    std::optional<std::uint32_t> index;
    std::uint64_t syncs_seen = 0;
  };

  Lane& lane(Stream stream);

  PerStream<Lane> lanes_;
  std::uint32_t lane_count_ = 0;
  Clock host_;
  std::uint64_t syncs_ = 0;
};

}  // namespace foothill

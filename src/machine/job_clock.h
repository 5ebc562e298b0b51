#pragma once

#include <atomic>
#include <cstdint>

namespace foothill {

// The clock that all processes of a job share under --clock predicted, in memory that they all map. Its keeper is in
// python/foothill/_clock/, which has this layout too. Times are in nanoseconds.
struct JobClock {
  static constexpr std::int64_t kUnset = -1;

  std::atomic<std::int64_t> now;
  // Where on it the timelines begin. Ranks compare their times, so processes that run side by side have one origin.
  std::atomic<std::int64_t> origin;
  std::atomic<std::int64_t> launches;  // which tells the keeper that a busy job is getting on
};

}  // namespace foothill

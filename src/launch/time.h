#pragma once

#include <chrono>
#include <cmath>
#include <cstdint>

namespace foothill {

// Predicted time. Whole picoseconds, so that a sum of any number of launches is exact.
using Time = std::chrono::duration<std::int64_t, std::pico>;

inline Time from_seconds(double seconds) { return Time(std::llround(seconds * 1e12)); }

inline double to_seconds(Time time) { return static_cast<double>(time.count()) / 1e12; }

}  // namespace foothill

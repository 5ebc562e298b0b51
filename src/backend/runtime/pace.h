#pragma once

#include <cstdint>
#include <functional>

#include "machine/job_clock.h"
#include "machine/streams.h"

// Under --clock predicted, a thread that waits for the device also waits for the job's clock, so that what it does
// next happens at that time for the other threads and processes too. Call none of these under the machine's lock.
namespace foothill {

// `wait` returns once the clock has reached its argument.
void follow_job_clock(JobClock& clock, std::function<void(std::int64_t)> wait);

// Before the host synchronizes with the mark.
void keep_pace_with(const Mark& mark);
void keep_pace_with(Stream stream);
void keep_pace_with_device(int device);
// After a query, and before a launch.
void keep_pace_with_host();
void limit_lead();

}  // namespace foothill

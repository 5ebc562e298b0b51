#include "backend/runtime/pace.h"

#include <Python.h>

#include "backend/runtime/device.h"

namespace foothill {
namespace {

// Each wait stops the whole job for a moment, so a thread may be this far ahead of the clock.
constexpr std::chrono::microseconds kLeadAtSync{200};
constexpr std::chrono::milliseconds kLeadAtLaunch{50};

JobClock* job_clock = nullptr;
const std::function<void(std::int64_t)>* wait_for_job_clock = nullptr;  // never freed: it holds a Python object

template <typename Until>
void wait_until(Time lead, const Until& until) {
  if (job_clock == nullptr) return;
  std::optional<Time> due;
  {
    const auto locked = machine().lock();
    locked->streams.keep_up();
    due = locked->streams.on_job_clock(until(locked->streams.timeline));
  }
  if (due && *due - std::chrono::nanoseconds(job_clock->now) > lead && Py_IsInitialized() != 0)
    (*wait_for_job_clock)(std::chrono::floor<std::chrono::nanoseconds>(*due).count());
}

}  // namespace

void follow_job_clock(JobClock& clock, std::function<void(std::int64_t)> wait) {
  machine()->streams.follow(clock);
  wait_for_job_clock = new std::function(std::move(wait));
  job_clock = &clock;
}

void keep_pace_with(const Mark& mark) {
  if (mark.capture == 0) wait_until(kLeadAtSync, [&](Timeline& /*timeline*/) { return resolved(mark).time; });
}

void keep_pace_with(Stream stream) {
  wait_until(kLeadAtSync, [&](Timeline& timeline) { return timeline.ready(stream); });
}

void keep_pace_with_device(int device) {
  wait_until(kLeadAtSync, [&](Timeline& timeline) { return timeline.device_ready(device); });
}

void keep_pace_with_host() {
  wait_until(kLeadAtSync, [](Timeline& timeline) { return timeline.now(); });
}

void limit_lead() {
  if (job_clock != nullptr) job_clock->launches.fetch_add(1, std::memory_order_relaxed);
  wait_until(kLeadAtLaunch, [](Timeline& timeline) { return timeline.now(); });
}

}  // namespace foothill

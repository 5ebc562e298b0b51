#include "timeline/timeline.h"

#include <algorithm>
#include <utility>

namespace foothill {

Progress Progress::operator-(const Progress& earlier) const {
  return {elapsed - earlier.elapsed, host - earlier.host,         device - earlier.device,
          stalled - earlier.stalled, launches - earlier.launches, kernels - earlier.kernels,
          low - earlier.low,         high - earlier.high,         error - earlier.error};
}

Progress& Progress::operator+=(const Progress& more) { return *this = *this - (Progress{} - more); }

Progress Timeline::progress() const {
  Progress progress = totals_;
  progress.elapsed = std::max(now_, device_idle_at_);
  return progress;
}

Time Timeline::device_ready(int device) const {
  Time ready = now_;
  lanes_.each([&](Stream stream, const Lane& lane) {
    if (stream.device == device) ready = std::max(ready, lane.ready);
  });
  return ready;
}

void Timeline::call(Time cost) {
  totals_.host += cost;
  now_ += cost;
}

Interval Timeline::dispatch(Time cost) {
  next_poll_ = kFirstPoll;
  has_dispatched_ = true;
  call(cost);
  return {now_ - cost, now_};
}

Interval Timeline::run(Stream stream, Time duration) {
  const Time start = ready(stream);
  Lane& lane = lanes_[stream];
  lane.ready = start + duration;
  lane.busy += duration;
  ++lane.launches;
  ++totals_.launches;
  // A kernel that starts later than now follows another directly, so the device has no gap between
  // now and device_idle_at_, and only the part beyond that is new.
  if (lane.ready > device_idle_at_) {
    totals_.device += lane.ready - std::max(start, device_idle_at_);
    device_idle_at_ = lane.ready;
  }
  return {start, lane.ready};
}

Interval Timeline::run(Stream stream, const Price& price) {
  const Time duration = from_seconds(price.seconds);
  totals_.kernels += duration;
  totals_.low += from_seconds(price.low);
  totals_.high += from_seconds(price.high);
  totals_.error += from_seconds(price.error * price.seconds);
  return run(stream, duration);
}

Interval Timeline::stall(Time until) {
  const Interval stalled{now_, std::max(now_, until)};
  totals_.stalled += stalled.end - stalled.start;
  now_ = stalled.end;
  return stalled;
}

Interval Timeline::synchronize(Time until, Time cost) {
  const Time start = stall(until).start;
  if (cost > Time{} && std::exchange(has_dispatched_, false)) call(cost);
  return {start, now_};
}

bool Timeline::poll(Time event) {
  if (event <= now_) return true;
  const Interval lost = stall(std::min(event, now_ + next_poll_));
  next_poll_ = lost.end == event ? kFirstPoll : 2 * next_poll_;
  return false;
}

}  // namespace foothill

#pragma once

#include <cstdint>

#include "cost/price.h"
#include "launch/stream.h"
#include "launch/time.h"

namespace foothill {

struct Interval {
  Time start{};
  Time end{};
};

// Running totals. The difference of two describes the stretch between them.
struct Progress {
  Time elapsed{};  // until the host and every stream are idle
  Time host{};     // that the host spent in calls, not waiting
  Time device{};   // during which some stream was busy
  Time stalled{};  // that the host spent waiting
  std::int64_t launches = 0;
  // Sums over the kernels, overlapping or not: their times, the ends of their ranges, and the errors to expect.
  Time kernels{};
  Time low{};
  Time high{};
  Time error{};

  Progress operator-(const Progress& earlier) const;
  Progress& operator+=(const Progress& more);
};

// Predicted time: one lane for the host and one for each stream. Streams overlap freely.
class Timeline {
 public:
  Time now() const { return now_; }
  // When everything queued on the stream so far is over.
  Time ready(Stream stream) { return std::max(now_, lanes_[stream].ready); }
  // Likewise for all streams of a device.
  Time device_ready(int device) const;
  Progress progress() const;
  std::int64_t launches() const { return totals_.launches; }

  // The host pays for something that hands nothing to the device.
  void call(Time cost);
  // The host pays for handing something to the device.
  Interval dispatch(Time cost);
  // Queues a kernel. It starts once the host has dispatched it and its stream is free.
  Interval run(Stream stream, Time duration);
  Interval run(Stream stream, const Price& price);
  // The stream's later work starts no sooner.
  void wait(Stream stream, Time event) { lanes_[stream].ready = std::max(lanes_[stream].ready, event); }
  // A kernel that has been queued turns out to end later, through a wait for other devices.
  void postpone(Stream stream, Time end) {
    wait(stream, end);
    device_idle_at_ = std::max(device_idle_at_, end);
  }
  // The host waits.
  Interval stall(Time until);
  // It waits and then pays, unless it has dispatched nothing since it last did.
  Interval synchronize(Time until, Time cost);
  // Whether the event is over. If not, the host loses a little time: twice as much as at the last
  // poll, so that one query costs next to nothing and a polling loop ends within dozens of rounds.
  bool poll(Time event);

  struct Lane {
    Time ready{};
    Time busy{};
    std::int64_t launches = 0;
  };
  const PerStream<Lane>& lanes() const { return lanes_; }

 private:
  static constexpr Time kFirstPoll = std::chrono::microseconds(1);

  PerStream<Lane> lanes_;
  Time now_{};
  Time device_idle_at_{};
  Time next_poll_ = kFirstPoll;
  bool has_dispatched_ = false;
  Progress totals_;
};

}  // namespace foothill

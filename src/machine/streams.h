#pragma once

#include <cstdint>
#include <map>

#include "check/detector.h"
#include "check/finding.h"
#include "check/meetings.h"
#include "cost/host.h"
#include "cost/model.h"
#include "machine/job_clock.h"
#include "machine/notice.h"
#include "timeline/ledger.h"
#include "timeline/residency.h"
#include "timeline/tape.h"
#include "timeline/trace.h"

namespace foothill {

struct Hold;
using Holds = std::vector<std::shared_ptr<Hold>>;

// A point on a stream: what a recorded event holds.
struct Mark {
  Stream stream;
  Clock clock;
  Time time{};
  // Where it was recorded during a capture: which one, and which of its marks this is.
  std::uint64_t capture = 0;
  std::size_t index = 0;
  Journal::Index entry = Journal::kNone;
  Holds behind;  // work before it that is not done yet, and so not all in its clock and time
};

// Hands each launch and each sync to all of its readers, and so keeps order and time in step.
class Streams {
 public:
  Streams(const CostModel& costs, Findings& findings, Outbox& outbox, std::size_t trace_limit)
      : trace(trace_limit), costs_(costs), findings_(findings), outbox_(outbox) {}

  // The host pays for calls that launch nothing, for one launch, or for a graph's replay.
  void call(int count) { work(count * host_time(HostCall::light)); }
  void work(Time cost);
  Interval dispatch(const Launch& launch) { return hand_over(dispatch_time(launch)); }
  Interval dispatch_replay() { return hand_over(host_time(HostCall::simple)); }
  Time dispatch_time(const Launch& launch);
  // `allocated_bytes` is for the trace's memory curve. A launch through the CPU takes its operands to the
  // host and back, and the host waits for it. That orders nothing, as the device may well have a kernel.
  Tick run(const Launch& launch, Interval dispatched, std::int64_t allocated_bytes);

  // Where a launch went.
  struct Placed {
    Interval run;
    std::size_t entries = 0;  // of the journal, and of the tape, before it
    std::size_t taped = 0;
  };
  const Placed& latest() const { return latest_; }
  // It starts no sooner than this. Returns its end.
  Time postpone(Stream stream, const Placed& placed, Time start);

  // From its first launch on, the host is never behind the job's clock: what that has moved on by, the host has waited.
  void follow(JobClock& clock) { job_clock_ = &clock; }
  void keep_up();
  Time job_now() const { return origin_ ? std::chrono::nanoseconds(job_clock_->now) : Time{}; }
  // Since then the host has waited for other ranks' values, as a real one would not. It may lag by that until a sync.
  void excuse_since(Time job_time) { excused_ += job_now() - job_time; }
  // A time of the timeline as one of the job's clock; none before the first launch.
  std::optional<Time> on_job_clock(Time own) const;

  void end_step() { ledger.end_step(timeline.progress(), training.take()); }

  // Whether what the host reads or writes now races with a launch.
  bool touch(const Launch& host_access);
  // Ends an allocation, for which `recorded` are the streams given to record_stream.
  void free(const Allocation& allocation, std::span<const Stream> recorded, Site site);

  Mark mark(Stream stream);
  // The end of all work queued on a device.
  Mark mark_device(int device);
  void wait(Stream stream, const Mark& mark, Site site);
  // A query that finds the mark over does not block, and costs nothing.
  void synchronize(const Mark& mark, Site site, bool blocks);

  bool checking = false;
  Order order;
  Meetings meetings;
  Detector detector;
  Timeline timeline;
  Ledger ledger;
  Training training;
  Trace trace;
  Tape tape;

 private:
  void report(const std::vector<Race>& races);
  Interval hand_over(Time cost);
  Time host_time(HostCall call) const { return from_seconds(host_seconds(costs_.chip(), call)); }

  const CostModel& costs_;
  Findings& findings_;
  Outbox& outbox_;
  Placed latest_;
  JobClock* job_clock_ = nullptr;
  std::optional<Time> origin_;
  Time excused_{};
  // By the stream that has freed a block since its last launch, and by finding: the use that nothing guards.
  std::map<std::int64_t, std::map<std::size_t, Tick>> unguarded_;
  std::map<int, Residency> caches_;                  // by device
  Time calls_{};                                     // since the last launch or sync
  std::vector<std::optional<HostCall>> host_calls_;  // by operator
};

}  // namespace foothill

#include "machine/streams.h"

#include <utility>

#include "ops/table.h"

namespace foothill {
namespace {

// The CPU's own work is not priced, and the link's rate is assumed.
Price trip_through_cpu(const Work& work, const Chip& chip) {
  Price trip{.seconds = work.memory_bytes / chip.host_bytes_per_second};
  trip.set_doubt({.error = 0.5, .low = 1, .high = 4, .is_backed = false});
  return trip;
}

}  // namespace

void Streams::keep_up() {
  if (origin_) timeline.stall(job_now() - *origin_ - excused_);
}

std::optional<Time> Streams::on_job_clock(Time own) const {
  return origin_ ? std::optional(*origin_ + own) : std::nullopt;
}

Interval Streams::hand_over(Time cost) {
  if (job_clock_ != nullptr && !origin_) {
    std::int64_t unset = JobClock::kUnset;
    job_clock_->origin.compare_exchange_strong(unset, job_clock_->now);
    origin_ = std::chrono::nanoseconds(unset == JobClock::kUnset ? job_clock_->origin.load() : unset);
  }
  keep_up();
  return timeline.dispatch(cost);
}

void Streams::work(Time cost) {
  keep_up();
  timeline.call(cost);
  calls_ += cost;
}

Time Streams::dispatch_time(const Launch& launch) {
  if (launch.op->id >= host_calls_.size()) host_calls_.resize(launch.op->id + 1);
  std::optional<HostCall>& known = host_calls_[launch.op->id];
  if (!known) known = host_call_of(launch.op->name);
  return from_seconds(host_seconds(costs_.chip(), *known, launch));
}

Tick Streams::run(const Launch& launch, Interval dispatched, std::int64_t allocated_bytes) {
  std::optional<Clock> before_meeting;
  if (checking && Meetings::is_one(launch)) before_meeting = order.clock(launch.stream);
  const Tick tick = order.launch(launch.stream);
  if (before_meeting) meetings.add(launch, *std::move(before_meeting), tick);
  if (const auto freed = unguarded_.extract(handle(launch.stream))) {
    for (const auto& [index, use] : freed.mapped())
      findings_.note_sequel(
          index, order.clock(launch.stream).covers(use) ? Finding::Sequel::ordered : Finding::Sequel::unordered);
  }
  if (checking) report(detector.launch(launch, timeline.progress().launches, tick, order));

  Work work = work_of(launch);
  Residency& cache = caches_[launch.stream.device];
  if (timeline.ready(launch.stream) == timeline.now()) cache.rest();
  cache.follow(launch, static_cast<double>(costs_.chip().l2_bytes), work);
  const bool on_cpu = launch.detour == Detour::in_kernel || launch.detour == Detour::fallback;
  const Price trip = on_cpu ? trip_through_cpu(work, costs_.chip()) : Price{};
  const Time detour = from_seconds(trip.seconds);
  const Time sync_cost = on_cpu ? host_time(HostCall::sync) : Time{};
  Price price = costs_.price(work);
  if (on_cpu) price.add(trip);
  const Interval interval = timeline.run(launch.stream, price);
  latest_ = {interval, trace.journal().entries.size(), tape.entries.size()};
  ledger.add_launch(launch, work, price);
  training.add(launch, work, interval);
  // Not every optimizer is one of PyTorch's, which tell of their steps.
  if (training.has_trained() && launch.pass != Pass::backward && launch.op->row->formula->family == "optimizer")
    end_step();
  const Slow slow = on_cpu ? Slow::no : slow_path_of(work);
  trace.add(launch, {.slow = slow,
                     .missed_share = static_cast<float>(work.missed_share.value_or(1)),
                     .calls = std::exchange(calls_, {}),
                     .host = dispatched,
                     .run = interval,
                     .detour = detour,
                     .sync_cost = sync_cost,
                     .usual = slow == Slow::no ? Time{} : from_seconds(costs_.price(off_slow_path(work)).seconds),
                     .cube_flops = work.cube_flops,
                     .allocated_bytes = allocated_bytes});
  tape.add(launch, interval, work);
  if (detour > Time{})
    trace.add(
        {.kind = Journal::Kind::sync, .site = launch.site, .host = timeline.synchronize(interval.end, sync_cost)});
  return tick;
}

Time Streams::postpone(Stream stream, const Placed& placed, Time start) {
  start = std::max(start, placed.run.start);
  const Interval run{start, start + (placed.run.end - placed.run.start)};
  training.add_exchange(placed.run.start, run);
  if (start == placed.run.start) return run.end;
  timeline.postpone(stream, run.end);
  if (placed.entries < trace.journal().entries.size()) trace.move(placed.entries, run);
  Tape::Entry* taped = placed.taped < tape.entries.size() ? &tape.entries[placed.taped] : nullptr;
  if (taped != nullptr && taped->stream == stream && taped->run.start == placed.run.start) taped->run = run;
  return run.end;
}

bool Streams::touch(const Launch& host_access) {
  const std::vector<Race> races = detector.host_access(host_access, timeline.progress().launches, order);
  report(races);
  return !races.empty();
}

void Streams::free(const Allocation& allocation, std::span<const Stream> recorded, Site site) {
  const std::vector<Access> uses = detector.free(allocation, recorded, order);
  for (const Access& use : uses)
    unguarded_[handle(allocation.stream)][findings_.add(missing_record_stream(use, site), timeline.now())] = use.tick;
  outbox_.post(uses);
}

void Streams::report(const std::vector<Race>& races) {
  for (const Race& race : races) findings_.add(finding_of(race), timeline.now());
  outbox_.post(races);
}

Mark Streams::mark(Stream stream) {
  return {.stream = stream,
          .clock = order.clock(stream),
          .time = timeline.ready(stream),
          .entry = trace.add({.kind = Journal::Kind::record, .stream = stream})};
}

Mark Streams::mark_device(int device) {
  Mark all{.stream = {device, 0},
           .clock = order.clock({device, 0}),
           .time = timeline.device_ready(device),
           .entry = trace.add({.kind = Journal::Kind::record, .stream = {device, Journal::kEveryStream}})};
  timeline.lanes().each([&](Stream stream, const Timeline::Lane& /*lane*/) {
    if (stream.device == device) all.clock.join(order.clock(stream));
  });
  return all;
}

void Streams::wait(Stream stream, const Mark& mark, Site site) {
  order.wait(stream, mark.clock);
  timeline.wait(stream, mark.time);
  trace.add({.kind = Journal::Kind::wait, .stream = stream, .site = site, .event = mark.entry});
}

void Streams::synchronize(const Mark& mark, Site site, bool blocks) {
  order.synchronize(mark.clock);
  excused_ = {};
  const Time cost = blocks ? host_time(HostCall::sync) : Time{};
  trace.add({.kind = Journal::Kind::sync,
             .site = site,
             .event = mark.entry,
             .calls = std::exchange(calls_, {}),
             .host = timeline.synchronize(mark.time, cost),
             .sync_cost = cost});
}

}  // namespace foothill

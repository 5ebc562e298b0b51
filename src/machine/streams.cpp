#include "machine/streams.h"

#include "ops/table.h"

namespace foothill {

Tick Streams::run(const Launch& launch, Interval dispatched, std::int64_t allocated_bytes) {
  const Tick tick = order.launch(launch.stream);
  if (checking) report(detector.launch(launch, timeline.progress().launches, tick, order));

  Work work = work_of(launch);
  Residency& cache = caches_[launch.stream.device];
  if (timeline.ready(launch.stream) == timeline.now()) cache.rest();
  cache.follow(launch, static_cast<double>(costs_.chip().l2_bytes), work);
  const bool on_cpu = launch.detour == Detour::in_kernel || launch.detour == Detour::fallback;
  const Time detour = on_cpu ? from_seconds(work.memory_bytes / costs_.chip().host_bytes_per_second) : Time{};
  Price price = costs_.price(work);
  price.seconds += to_seconds(detour);
  const Interval interval = timeline.run(launch.stream, from_seconds(price.seconds));
  latest_ = {interval, trace.journal().entries.size(), tape.entries.size()};
  ledger.add_launch(launch, work, price);
  trace.add(launch, {.host = dispatched,
                     .run = interval,
                     .detour = detour,
                     .cube_flops = work.cube_flops,
                     .allocated_bytes = allocated_bytes});
  tape.add(launch, interval, work);
  if (detour > Time{})
    trace.add({.kind = Journal::Kind::sync, .site = launch.site, .host = timeline.stall(interval.end)});
  return tick;
}

Time Streams::postpone(Stream stream, const Placed& placed, Time start) {
  if (start <= placed.run.start) return placed.run.end;
  const Interval run{start, start + (placed.run.end - placed.run.start)};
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
  for (const Access& use : uses) findings_.add(missing_record_stream(use, site), timeline.now());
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

void Streams::synchronize(const Mark& mark, Site site) {
  order.synchronize(mark.clock);
  trace.add({.kind = Journal::Kind::sync, .site = site, .event = mark.entry, .host = timeline.stall(mark.time)});
}

}  // namespace foothill

#include "machine/streams.h"

#include "cost/price.h"

namespace foothill {

Tick Streams::run(const Launch& launch, Interval dispatched, std::int64_t allocated_bytes) {
  const Tick tick = order.launch(launch.stream);
  if (checking) outbox_.post(detector.launch(launch, timeline.progress().launches, tick, order));

  const Work work = work_of(launch, catalog_.family(*launch.op));
  const Time duration = price(work, chip_);
  const Interval interval = timeline.run(launch.stream, duration);
  ledger.add_launch(launch, work, duration);
  trace.add(Trace::Kernel{launch.op, launch.stream, launch.site, dispatched, interval, allocated_bytes});
  tape.add(launch, interval, work.cube_flops > 0);
  return tick;
}

bool Streams::touch(const Launch& host_access) {
  const std::vector<Race> races = detector.host_access(host_access, timeline.progress().launches, order);
  outbox_.post(races);
  return !races.empty();
}

Mark Streams::mark_device(int device) {
  Mark all = mark({device, 0});
  timeline.lanes().each([&](Stream stream, const Timeline::Lane& lane) {
    if (stream.device != device) return;
    all.clock.join(order.clock(stream));
    all.time = std::max(all.time, lane.ready);
  });
  return all;
}

void Streams::wait(Stream stream, const Mark& mark) {
  order.wait(stream, mark.clock);
  timeline.wait(stream, mark.time);
}

void Streams::synchronize(const Mark& mark, Site site) {
  order.synchronize(mark.clock);
  trace.add(Trace::Stall{site, timeline.stall(mark.time)});
}

}  // namespace foothill

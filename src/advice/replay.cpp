#include "advice/replay.h"

#include <algorithm>

namespace foothill {
namespace {

Time length(Interval interval) { return interval.end - interval.start; }

Time end_of_work(Timeline& timeline, Stream stream) {
  return stream.index == Journal::kEveryStream ? timeline.device_ready(stream.device) : timeline.ready(stream);
}

}  // namespace

Replay::Replay(const Journal& journal)
    : journal_(journal), delays_(journal.entries.size()), events_(journal.entries.size()), unedited_(run({}, true)) {}

Progress Replay::gain(std::vector<Edit> edits) {
  std::sort(edits.begin(), edits.end(), [](const Edit& a, const Edit& b) { return a.entry < b.entry; });
  return unedited_ - run(edits, false);
}

Progress Replay::run(std::span<const Edit> edits, bool learn) {
  const Edit unchanged;
  Timeline timeline;
  Time barrier{};
  for (Journal::Index index = 0; index < journal_.entries.size(); ++index) {
    while (!edits.empty() && edits.front().entry < index) edits = edits.subspan(1);
    const Edit& edit = !edits.empty() && edits.front().entry == index ? edits.front() : unchanged;
    const Journal::Entry& entry = journal_.entries[index];
    // A launch that goes takes the views of its operands with it.
    const bool is_gone = entry.kind == Journal::Kind::launch && (edit.dropped || edit.dispatch);
    if (!edit.in_graph && !is_gone) timeline.call(entry.calls);
    if (edit.dropped) continue;

    if (entry.kind == Journal::Kind::launch) {
      Delay& delay = delays_[index];
      if (learn) delay.host = entry.host.start - timeline.now();
      timeline.stall(timeline.now() + delay.host);
      if (!edit.in_graph) timeline.dispatch(edit.dispatch.value_or(length(entry.host)));
      timeline.wait(entry.stream, barrier);
      if (learn) delay.stream = entry.run.start - timeline.ready(entry.stream);
      if (delay.stream > Time{}) timeline.wait(entry.stream, timeline.ready(entry.stream) + delay.stream);
      const Interval run = timeline.run(entry.stream, edit.duration.value_or(length(entry.run)));
      if (entry.detour > Time{} && !edit.duration) timeline.synchronize(run.end, entry.sync_cost);
    } else if (entry.kind == Journal::Kind::record) {
      events_[index] = end_of_work(timeline, entry.stream);
    } else if (entry.event != Journal::kNone && entry.kind == Journal::Kind::wait) {
      timeline.wait(entry.stream, events_[entry.event]);
    } else if (entry.event != Journal::kNone && edit.on_device) {
      barrier = std::max(barrier, events_[entry.event]);
    } else if (entry.event != Journal::kNone) {
      timeline.synchronize(events_[entry.event], entry.sync_cost);
    }
  }
  return timeline.progress();
}

}  // namespace foothill

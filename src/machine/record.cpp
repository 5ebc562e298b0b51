#include "machine/record.h"

#include <utility>

#include "machine/json.h"

namespace foothill {
namespace {

void write(Json& json, Stream stream) { json.tuple(stream.device, stream.index); }

void write(Json& json, const Access& access) {
  json.object([&] {
    json.key("op").value(access.op->name);
    json.key("schema").value(access.op->schema);
    json.key("argument").value(access.position == kResult ? std::string() : access.op->arguments[access.position]);
    json.key("sequence").value(access.sequence);
    write(json.key("stream"), access.stream);
    json.key("handle").value(handle(access.stream));
    json.key("site").value(access.site);
    json.key("replay_site").value(access.replay_site);
    json.key("backward").value(access.backward);
    json.key("writes").value(access.writes);
    json.key("pinned").value(access.place == Place::pinned);
    json.key("dtype").value(name(access.dtype));
    json.key("shape").each(access.shape.sizes(), [&](std::int64_t size) { json.value(size); });
    json.key("address").value(access.address);
    json.key("allocation").object([&] {
      json.key("id").value(access.allocation.id);
      json.key("address").value(access.allocation.start);
      write(json.key("stream"), access.allocation.stream);
      json.key("handle").value(handle(access.allocation.stream));
      json.key("site").value(access.allocation.site);
    });
  });
}

void write(Json& json, const Race& race, Time time = {}) {
  json.object([&] {
    json.key("time").value(time);
    json.key("kind").value(name(race.kind));
    write(json.key("first"), race.first);
    write(json.key("second"), race.second);
    json.key("episode").value(race.episode);
    json.key("count").value(race.count);
  });
}

void write(Json& json, const Progress& progress) {
  json.object([&] {
    json.key("elapsed").value(progress.elapsed);
    json.key("host").value(progress.host);
    json.key("device").value(progress.device);
    json.key("stalled").value(progress.stalled);
    json.key("launches").value(progress.launches);
  });
}

// Calls write(index) for those from `first` on, and notes that all are written.
template <typename Write>
void each_from(Json& json, std::size_t& first, std::size_t size, Write write) {
  json.array([&] {
    for (; first < size; ++first) write(first);
  });
}

void write_findings(Json& json, Findings& written, const Machine& machine) {
  const Detector& detector = machine.streams.detector;
  each_from(json.key("races"), written.races, detector.races().size(),
            [&](std::size_t at) { write(json, detector.races()[at], machine.streams.race_times[at]); });
  each_from(json.key("unrecorded"), written.unrecorded, detector.unrecorded().size(), [&](std::size_t at) {
    const UnrecordedUse& unrecorded = detector.unrecorded()[at];
    json.object([&] {
      write(json.key("use"), unrecorded.use);
      json.key("free_site").value(unrecorded.free_site);
      json.key("count").value(unrecorded.count);
    });
  });
  json.key("concerns").each(machine.concerns, [&](const auto& item) {
    if (!written.concerns.insert(item.first).second) return;
    const Rule& rule = *std::get<const Rule*>(item.first);
    json.object([&] {
      json.key("rule").value(rule.id);
      json.key("effect").value(name(rule.effect));
      json.key("reason").value(rule.reason);
      json.key("remedy").value(rule.remedy);
      json.key("op").value(std::get<std::string>(item.first));
      json.key("site").value(std::get<Site>(item.first));
      json.key("count").value(item.second);
    });
  });
  each_from(json.key("frames"), written.frames, machine.catalog.frames().size(), [&](std::size_t at) {
    const Frame& frame = machine.catalog.frames()[at];
    json.tuple(frame.caller, frame.file, frame.line, frame.function);
  });
  json.key("has_lapsed").value(written.has_lapsed = machine.pinned.has_lapsed());
}

void write_ledger(Json& json, const Machine& machine) {
  const Ledger& ledger = machine.streams.ledger;
  json.key("ops").each(machine.catalog.ops(), [&](const Op& op) {
    const Ledger::Total total = op.id < ledger.by_op().size() ? ledger.by_op()[op.id] : Ledger::Total{};
    json.object([&] {
      json.key("name").value(op.name);
      json.key("family").value(machine.catalog.family(op).name);
      json.key("launches").value(total.launches);
      json.key("time").value(total.time);
      json.key("cube_flops").value(total.cube_flops);
      json.key("vector_ops").value(total.vector_ops);
      json.key("bytes").value(total.bytes);
      json.key("measured_seconds").value(total.measured_seconds);
      json.key("corrected_seconds").value(total.corrected_seconds);
      json.key("error_seconds").value(total.error_seconds);
    });
  });
  json.key("sites").array([&] {
    for (std::size_t site = 0; site < ledger.by_site().size(); ++site) {
      const Ledger::Total& total = ledger.by_site()[site];
      if (total.launches > 0)
        json.tuple(site, total.launches, total.time, total.cube_flops, total.vector_ops, total.bytes);
    }
  });
  json.key("step_count").value(ledger.step_count());
  json.key("steps").each(ledger.steps(), [&](const Progress& step) { write(json, step); });
  json.key("ranges").each(ledger.ranges(), [&](const auto& item) {
    json.object([&] {
      json.key("name").value(item.first);
      json.key("count").value(item.second.count);
      write(json.key("total"), item.second.total);
      write(json.key("first"), item.second.first);
    });
  });
}

void write_streams(Json& json, const Machine& machine) {
  json.key("streams").array([&] {
    machine.streams.timeline.lanes().each([&](Stream stream, const Timeline::Lane& lane) {
      if (lane.launches == 0) return;
      const auto label = machine.labels.find(handle(stream));
      json.tuple(stream.device, stream.index, label == machine.labels.end() ? std::string() : label->second,
                 lane.launches, lane.busy);
    });
  });
  json.key("stream_sites").each(machine.stream_sites, [&](const auto& item) {
    json.array([&] {
      json.value(item.first);
      json.each(item.second, [&](Site site) { json.value(site); });
    });
  });
}

void write(Json& json, const Occupancy& occupancy) {
  json.object([&] {
    json.key("peak_time").value(occupancy.peak_time());
    json.key("at_peak").each(occupancy.at_peak(),
                             [&](const auto& item) { json.tuple(item.first, item.second.bytes, item.second.blocks); });
    json.key("curve").each(occupancy.curve(), [&](const Level& level) {
      json.tuple(level.start, level.highest_bytes, level.last_bytes, level.reserved_bytes);
    });
  });
}

void write_outline(Json& json, Stream stream, const Digest<Activity>& outline) {
  if (outline.samples().empty()) return;
  json.array([&] {
    write(json, stream);
    json.each(outline.samples(), [&](const Activity& each) { json.tuple(each.start, each.end, each.busy); });
  });
}

void write_trace(Json& json, const Machine& machine) {
  const Trace& trace = machine.streams.trace;
  json.object([&] {
    json.key("launch_blocking").value(machine.settings.launch_blocking);
    json.key("ranges").each(trace.ranges(), [&](const Trace::Range& range) {
      json.tuple(range.name, range.interval.start, range.interval.end);
    });
    json.key("outlines").array([&] {
      write_outline(json, kHost, trace.host_outline());
      trace.outlines().each([&](Stream stream, const auto& outline) { write_outline(json, stream, outline); });
    });
    json.key("occupancy").each(machine.memory.occupancies(), [&](const Occupancy& each) { write(json, each); });
  });
}

void write(Json& json, const Tape& tape) {
  json.object([&] {
    json.key("dropped").value(tape.dropped);
    json.key("entries").each(tape.entries, [&](const Tape::Entry& entry) {
      json.object([&] {
        json.key("op").value(entry.op->name);
        write(json.key("stream"), entry.stream);
        json.key("start").value(entry.run.start);
        json.key("end").value(entry.run.end);
        json.key("on_cube").value(entry.on_cube);
        json.key("tensors").each(entry.tensors, [&](const Tape::Tensor& tensor) {
          json.array([&] {
            json.value(tensor.written);
            json.value(name(tensor.dtype));
            json.each(tensor.shape.sizes(), [&](std::int64_t size) { json.value(size); });
          });
        });
      });
    });
  });
}

template <typename Item>
std::string alone(const Item& item) {
  Json json;
  write(json, item);
  return json.take();
}

}  // namespace

bool is_used(const Machine& machine) {
  const auto& heaps = machine.memory.heaps();
  return machine.streams.timeline.launches() > 0 || !machine.concerns.empty() ||
         std::any_of(heaps.begin(), heaps.end(),
                     [](const Heap& heap) { return heap.stats.highest_allocated_bytes > 0; });
}

std::string record_of(const Machine& machine, bool with_trace) {
  Json json;
  json.object([&] {
    Findings none;
    write(json.key("progress"), machine.streams.timeline.progress());
    write_findings(json, none, machine);
    write_ledger(json, machine);
    write_streams(json, machine);
    json.key("skipped_reads").each(machine.skipped_reads, [&](const auto& item) {
      json.tuple(item.first, item.second);
    });
    json.key("memory").each(machine.memory.heaps(), [&](const Heap& heap) {
      json.tuple(heap.stats.highest_allocated_bytes, heap.stats.highest_reserved_bytes);
    });
    json.key("traced_launches").value(machine.streams.trace.launches());
    json.key("trace_cut_short").value(machine.streams.trace.cut_short());
    if (with_trace) write_trace(json.key("trace"), machine);
  });
  return json.take();
}

std::string findings_since(Findings& written, const Machine& machine) {
  Json json;
  json.object([&] {
    json.key("event").value("found");
    write_findings(json, written, machine);
    write_streams(json, machine);
  });
  return json.take();
}

std::string to_json(const Tape& tape) { return alone(tape); }

std::string to_json(const Race& race) { return alone(race); }

std::string to_json(const Access& access) { return alone(access); }

}  // namespace foothill

#include "machine/record.h"

#include <utility>

#include "machine/json.h"

namespace foothill {
namespace {

void write(Json& json, Stream stream) {
  json.record("device", stream.device, "index", stream.index, "handle", handle(stream));
}

void write(Json& json, const Shape& shape) {
  json.each(shape.sizes(), [&](std::int64_t size) { json.value(size); });
}

void write(Json& json, const Access& access) {
  json.object([&] {
    json.members("op", access.op->name, "schema", access.op->schema);
    json.members("argument", access.position == kResult ? std::string() : access.op->arguments[access.position]);
    json.members("sequence", access.sequence, "site", access.site, "replay_site", access.replay_site);
    json.members("backward", access.backward, "writes", access.writes, "pinned", access.place == Place::pinned);
    json.members("dtype", name(access.dtype), "address", access.address);
    write(json.key("stream"), access.stream);
    write(json.key("shape"), access.shape);
    json.key("allocation").object([&] {
      json.members("id", access.allocation.id, "address", access.allocation.start, "site", access.allocation.site);
      write(json.key("stream"), access.allocation.stream);
    });
  });
}

void write(Json& json, const Race& race) {
  json.object([&] {
    json.members("kind", name(race.kind), "episode", race.episode);
    write(json.key("first"), race.first);
    write(json.key("second"), race.second);
  });
}

void write(Json& json, const Finding& finding) {
  const Rule& rule = *finding.rule;
  json.object([&] {
    json.members("kind", rule.id, "effect", name(rule.effect), "reason", rule.reason, "remedy", finding.fix());
    json.members("op", finding.op, "detail", finding.detail);
    json.members("episode", finding.episode, "time", finding.time, "count", finding.count);
    json.members("is_ordered_later", finding.sequel == Finding::Sequel::ordered);
    json.key("places").each(finding.places, [&](const Finding::Place& place) {
      json.object([&] {
        json.members("role", place.role, "site", place.site);
        if (place.access) write(json.key("access"), *place.access);
      });
    });
  });
}

void write(Json& json, const Progress& progress) {
  json.object([&] {
    json.members("elapsed", progress.elapsed, "host", progress.host, "device", progress.device);
    json.members("stalled", progress.stalled, "launches", progress.launches);
    json.members("kernels", progress.kernels, "low", progress.low, "high", progress.high, "error", progress.error);
  });
}

void write(Json& json, const Ledger::Total& total) {
  json.object([&] {
    json.members("launches", total.launches, "time", total.time);
    json.members("cube_flops", total.cube_flops, "vector_ops", total.vector_ops, "bytes", total.bytes);
    json.members("measured_seconds", total.measured_seconds, "corrected_seconds", total.corrected_seconds);
    json.members("error_seconds", total.error_seconds, "unbacked_seconds", total.unbacked_seconds);
    json.members("low_seconds", total.low_seconds, "high_seconds", total.high_seconds);
  });
}

// Calls write(index) for those from `first` on, and notes that all are written.
template <typename Write>
void each_from(Json& json, std::size_t& first, std::size_t size, Write write) {
  json.array([&] {
    for (; first < size; ++first) write(first);
  });
}

void write_findings(Json& json, Written& written, const Machine& machine) {
  const std::vector<Finding>& findings = machine.findings.all();
  each_from(json.key("findings"), written.findings, findings.size(),
            [&](std::size_t at) { write(json, findings[at]); });
  each_from(json.key("frames"), written.frames, machine.catalog.frames().size(), [&](std::size_t at) {
    const Frame& frame = machine.catalog.frames()[at];
    json.record("site", at, "caller", frame.caller, "file", frame.file, "line", frame.line, "function", frame.function);
  });
  json.key("has_lapsed").value(written.has_lapsed = machine.pinned.has_lapsed());
}

void write_ledger(Json& json, const Machine& machine) {
  const Ledger& ledger = machine.streams.ledger;
  json.key("ops").each(machine.catalog.ops(), [&](const Op& op) {
    json.object([&] {
      json.members("name", op.name, "family", op.row->formula->family);
      write(json.key("total"), op.id < ledger.by_op().size() ? ledger.by_op()[op.id] : Ledger::Total{});
    });
  });
  json.key("sites").array([&] {
    for (std::size_t site = 0; site < ledger.by_site().size(); ++site) {
      if (ledger.by_site()[site].launches == 0) continue;
      json.object([&] {
        json.members("site", site);
        write(json.key("total"), ledger.by_site()[site]);
      });
    }
  });
  json.key("step_count").value(ledger.step_count());
  json.key("steps").each(ledger.steps(), [&](const Ledger::Step& step) { write(json, step.progress); });
  json.key("ranges").each(ledger.ranges(), [&](const auto& item) {
    json.object([&] {
      json.key("name").value(item.first);
      json.key("count").value(item.second.count);
      write(json.key("total"), item.second.total);
      write(json.key("first"), item.second.first);
    });
  });
}

void write_training(Json& json, const Machine& machine) {
  const Training& training = machine.streams.training;
  json.object([&] {
    json.members("rank", machine.rank, "ranks", machine.ranks, "has_trained", training.has_trained());
    json.members("implied_messages", training.implied_messages(), "lacks_stage", training.lacks_stage());
    json.key("steps").each(machine.streams.ledger.steps(), [&](const Ledger::Step& step) {
      const StepWork& work = step.work;
      json.record("tokens", work.tokens, "forward_flops", work.forward_flops, "computing", work.computing,
                  "communicating", work.communicating, "waiting", work.waiting);
    });
  });
}

void write_streams(Json& json, const Machine& machine) {
  json.key("streams").array([&] {
    machine.streams.timeline.lanes().each([&](Stream stream, const Timeline::Lane& lane) {
      if (lane.launches == 0) return;
      const auto label = machine.labels.find(handle(stream));
      json.object([&] {
        write(json.key("stream"), stream);
        json.members("label", label == machine.labels.end() ? std::string() : label->second);
        json.members("launches", lane.launches, "busy", lane.busy);
      });
    });
  });
  json.key("stream_sites").object([&] {
    for (const auto& [stream, sites] : machine.stream_sites) {
      json.key(std::to_string(stream)).each(sites, [&](Site site) { json.value(site); });
    }
  });
}

void write(Json& json, const Occupancy& occupancy) {
  json.object([&] {
    json.key("peak_time").value(occupancy.peak_time());
    json.key("at_peak").each(occupancy.at_peak(), [&](const auto& item) {
      json.record("site", item.first.site, "role", static_cast<int>(item.first.role), "bytes", item.second.bytes,
                  "blocks", item.second.blocks);
    });
    json.key("curve").each(occupancy.curve(), [&](const Level& level) {
      json.record("start", level.start, "highest_bytes", level.highest_bytes, "last_bytes", level.last_bytes,
                  "reserved_bytes", level.reserved_bytes);
    });
  });
}

void write_outline(Json& json, Stream stream, const Digest<Activity>& outline) {
  if (outline.samples().empty()) return;
  json.object([&] {
    write(json.key("stream"), stream);
    json.key("samples").each(outline.samples(), [&](const Activity& each) {
      json.record("start", each.start, "end", each.end, "busy", each.busy);
    });
  });
}

void write_trace(Json& json, const Machine& machine) {
  const Trace& trace = machine.streams.trace;
  json.object([&] {
    json.key("launch_blocking").value(machine.settings.launch_blocking);
    json.key("ranges").each(trace.ranges(), [&](const Trace::Range& range) {
      json.record("name", range.name, "start", range.interval.start, "end", range.interval.end);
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
        json.members("op", entry.op->name, "start", entry.run.start, "end", entry.run.end, "on_cube", entry.on_cube);
        write(json.key("stream"), entry.stream);
        json.key("tensors").each(entry.tensors, [&](const Tape::Tensor& tensor) {
          json.object([&] {
            json.members("written", tensor.written, "dtype", name(tensor.dtype), "format", name(tensor.format));
            write(json.key("shape"), tensor.shape);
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
  return machine.streams.timeline.launches() > 0 || machine.findings.total() > 0 ||
         std::any_of(heaps.begin(), heaps.end(),
                     [](const Heap& heap) { return heap.stats.highest_allocated_bytes > 0; });
}

std::string record_of(const Machine& machine, bool with_trace) {
  Json json;
  json.object([&] {
    Written none;
    write(json.key("progress"), machine.streams.timeline.progress());
    write_findings(json, none, machine);
    write_ledger(json, machine);
    write_training(json.key("training"), machine);
    write_streams(json, machine);
    json.key("skipped_reads").each(machine.skipped_reads, [&](const auto& item) {
      json.record("site", item.first, "count", item.second);
    });
    json.key("memory").each(machine.memory.heaps(), [&](const Heap& heap) {
      json.record("allocated_bytes", heap.stats.highest_allocated_bytes, "reserved_bytes",
                  heap.stats.highest_reserved_bytes, "least_room_bytes", heap.least_room_bytes, "lacking_bytes",
                  heap.lacking_bytes);
    });
    json.key("traced_launches").value(machine.streams.trace.launches());
    json.key("trace_cut_short").value(machine.streams.trace.cut_short());
    if (with_trace) write_trace(json.key("trace"), machine);
  });
  return json.take();
}

std::string findings_since(Written& written, const Machine& machine) {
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

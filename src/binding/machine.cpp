#include <pybind11/stl.h>

#include <memory>

#include "binding/bindings.h"
#include "machine/imports.h"
#include "machine/record.h"
#include "machine/shared_machine.h"
#include "machine/visible.h"
#include "ops/table.h"

namespace py = pybind11;

namespace foothill {
namespace {

py::dict stats_of(SharedMachine& machine, int device) {
  const MemoryStats stats = machine->memory.heap(device).stats;
  py::dict all;
  for (std::size_t quantity = 0; quantity < stats.counters.size(); ++quantity) {
    py::dict pools;
    for (std::size_t pool = 0; pool < MemoryStats::kPools.size(); ++pool) {
      const Counter& counter = stats.counters[quantity][pool];
      pools[py::cast(MemoryStats::kPools[pool])] =
          py::dict(py::arg("current") = counter.current, py::arg("peak") = counter.peak,
                   py::arg("allocated") = counter.allocated, py::arg("freed") = counter.freed);
    }
    all[py::cast(MemoryStats::kQuantities[quantity])] = pools;
  }
  all["num_alloc_retries"] = stats.retries;
  all["num_ooms"] = stats.failures;
  return all;
}

using BlockRow = std::tuple<Address, std::int64_t, std::int64_t, bool, bool>;
using SegmentRow = std::tuple<int, std::int64_t, PoolId, bool, std::int64_t, std::vector<BlockRow>>;

std::vector<SegmentRow> segments_of(SharedMachine& shared) {
  const auto machine = shared.lock();
  std::vector<SegmentRow> rows;
  for (const Heap& heap : machine->memory.heaps()) {
    for (const auto& [start, segment] : heap.segments()) {
      std::vector<BlockRow> blocks;
      for (const Block& block : segment.blocks) {
        blocks.emplace_back(block.start, block.bytes, block.requested_bytes, block.state == Block::State::allocated,
                            block.state == Block::State::draining);
      }
      const std::int64_t held = std::count(segment.held.begin(), segment.held.end(), true) * segment.page_bytes;
      rows.emplace_back(segment.stream.device, handle(segment.stream), segment.pool, segment.small, held, blocks);
    }
  }
  return rows;
}

// Innermost frame first.
py::list stack_of(SharedMachine& machine, Site site) {
  py::list frames;
  while (site != kNoSite) {
    const Frame frame = machine->catalog.frames().at(site);
    frames.append(py::make_tuple(frame.file, frame.line, frame.function));
    site = frame.caller;
  }
  return frames;
}

void listen(SharedMachine& machine, py::function listener) {
  // Leaked: tensors are still being freed after the interpreter has gone.
  machine.listen([callback = listener.release()](const Notice& notice) {
    if (Py_IsInitialized() == 0) return;
    const py::gil_scoped_acquire gil;
    const py::error_scope pending;
    const std::string detail = notice.race ? to_json(*notice.race) : notice.use ? to_json(*notice.use) : "";
    try {
      callback(notice.what, notice.subjects, notice.site, detail);
    } catch (py::error_already_set& error) {
      error.discard_as_unraisable("an NPU trace callback");
    }
  });
}

// A number that grows with every finding, repeated ones included.
std::uint64_t finding_count(SharedMachine& shared) {
  const auto machine = shared.lock();
  return machine->findings.total() + (machine->pinned.has_lapsed() ? 1 : 0);
}

void bind_settings(py::module_& module) {
  py::class_<HeapSettings>(module, "HeapSettings")
      .def(py::init<>())
      .def_readwrite("caching", &HeapSettings::caching)
      .def_readwrite("expandable_segments", &HeapSettings::expandable_segments)
      .def_readwrite("max_split_bytes", &HeapSettings::max_split_bytes)
      .def_readwrite("max_unsplit_slack", &HeapSettings::max_unsplit_slack)
      .def_readwrite("large_segment_bytes", &HeapSettings::large_segment_bytes)
      .def_readwrite("divisions", &HeapSettings::divisions);
  module.def("visible_devices", visible_devices);
  py::class_<Settings>(module, "Settings")
      .def(py::init<>())
      .def_readwrite("costs", &Settings::costs)
      .def_property_readonly("chip", [](const Settings& self) { return self.costs.chip(); })
      .def_readwrite("devices", &Settings::devices)
      .def_readwrite("streams_per_device", &Settings::streams_per_device)
      .def_readwrite("launch_blocking", &Settings::launch_blocking)
      .def_readwrite("skips_values", &Settings::skips_values)
      .def_readwrite("trace_limit", &Settings::trace_limit)
      .def_readwrite("follows_device", &Settings::follows_device)
      .def_readwrite("is_sizing", &Settings::is_sizing)
      .def_readwrite("keeps_going", &Settings::keeps_going);
}

}  // namespace

void bind_machine(py::module_& module) {
  bind_settings(module);
  py::class_<Redirection>(module, "Redirection")
      .def(py::init([](const std::map<std::string, Address>& addresses) {
        std::map<std::string, void*, std::less<>> functions;
        for (const auto& [name, address] : addresses) functions[name] = pointer_to(address);
        return std::make_unique<Redirection>(std::move(functions));
      }))
      .def("apply", &Redirection::apply);

  py::class_<SharedMachine>(module, "Machine")
      .def(py::init<Settings>())
      .def_property_readonly("settings", [](SharedMachine& self) { return self.settings(); })
      .def("capsule", [](SharedMachine& self) { return py::capsule(&self, "foothill.Machine"); })
      .def("observe", &SharedMachine::observe, py::arg("sites"), py::arg("check"))
      .def_property_readonly("checking", &SharedMachine::checking)
      .def("listen", listen)
      .def("waive",
           [](SharedMachine& self, std::string_view id, bool waived) {
             self->waived.erase(&rule(id));
             if (waived) self->waived.insert(&rule(id));
           })
      .def("note_at",
           [](SharedMachine& self, std::string_view id, std::string file, int line, std::string detail) {
             const auto machine = self.lock();
             machine->note(rule(id), "", machine->catalog.add({kNoSite, std::move(file), line}), std::move(detail));
           })
      .def("declare_namespace",
           [](SharedMachine& self, std::string space) { self->catalog.declare_namespace(std::move(space)); })
      .def("declare_row",
           [](SharedMachine& self, const std::string& op, const std::optional<std::string>& like,
              std::string hidden_writes) {
             const auto machine = self.lock();
             machine->catalog.declare(op, like ? machine->catalog.row_for(*like) : kUnlistedRow,
                                      std::move(hidden_writes));
           })
      .def(
          "row_for", [](SharedMachine& self, std::string_view op) { return &self->catalog.row_for(op); },
          py::return_value_policy::reference_internal)
      .def("launches", [](SharedMachine& self) { return self->streams.timeline.launches(); })
      .def("busy_seconds",  // of the host, and of the kernels
           [](SharedMachine& self) {
             const Progress progress = self->streams.timeline.progress();
             return std::pair(to_seconds(progress.host), to_seconds(progress.kernels));
           })
      .def("work", [](SharedMachine& self, double seconds) { self->streams.work(from_seconds(seconds)); })
      .def("delay",
           [](SharedMachine& self, int device, int index, double seconds) {
             const auto machine = self.lock();
             Timeline& timeline = machine->streams.timeline;
             timeline.wait({device, index}, timeline.ready({device, index}) + from_seconds(seconds));
           })
      .def("meetings_over",
           [](SharedMachine& self) {
             const auto machine = self.lock();
             const Meetings::Counts over = machine->streams.meetings.over_for(machine->streams.order.host());
             return std::vector<std::pair<std::vector<int>, std::uint64_t>>(over.begin(), over.end());
           })
      .def("learn_of_meetings",
           [](SharedMachine& self, const Meetings::Counts& over) {
             const auto machine = self.lock();
             machine->streams.meetings.learn(over, machine->streams.order);
             machine->pinned.settle();
           })
      .def("host_nanoseconds",  // on the job's clock
           [](SharedMachine& self) {
             const auto machine = self.lock();
             const Streams& streams = machine->streams;
             const Time host = streams.on_job_clock(streams.timeline.now()).value_or(Time{});
             return std::chrono::ceil<std::chrono::nanoseconds>(host).count();
           })
      .def("end_step",
           [](SharedMachine& self) {
             const auto machine = self.lock();
             machine->streams.end_step();
             return machine->streams.ledger.step_count();
           })
      .def("has_trained", [](SharedMachine& self) { return self->streams.training.has_trained(); })
      .def("join_job",
           [](SharedMachine& self, int rank, int ranks) {
             const auto machine = self.lock();
             machine->rank = rank;
             machine->ranks = ranks;
           })
      .def("age_blocks", [](SharedMachine& self, std::int64_t step) { self->memory.age(step); })
      .def("peak_bytes",
           [](SharedMachine& self) {
             const auto machine = self.lock();
             return std::ranges::max_element(machine->memory.occupancies(), {}, &Occupancy::peak_bytes)->peak_bytes();
           })
      .def("free_bytes", [](SharedMachine& self, int device) { return self->memory.heap(device).free_bytes(); })
      .def("busy_share",
           [](SharedMachine& self) {
             const Progress progress = self->streams.timeline.progress();
             return progress.elapsed == Time{} ? 0.0 : to_seconds(progress.device) / to_seconds(progress.elapsed);
           })
      .def("version_of", [](SharedMachine& self, Address address) { return self->version_of(address); })
      .def("memory_stats", stats_of)
      .def("segments", segments_of)
      .def("reset_peaks", [](SharedMachine& self, int device) { self->memory.heap(device).stats.reset_peaks(); })
      .def("reset_totals", [](SharedMachine& self, int device) { self->memory.heap(device).stats.reset_totals(); })
      .def("memory_limit", [](SharedMachine& self, int device) { return self->memory.heap(device).limit_bytes; })
      .def("limit_memory",
           [](SharedMachine& self, int device, std::int64_t bytes) { self->memory.heap(device).limit_bytes = bytes; })
      .def("configure_heaps",
           [](SharedMachine& self, HeapSettings settings) {
             const auto machine = self.lock();
             settings.is_sparse = machine->settings.skips_values;
             for (int device = 0; device < machine->settings.devices; ++device)
               machine->memory.heap(device).configure(settings);
           })
      .def("heap_settings", [](SharedMachine& self) { return self->memory.heap(0).settings(); })
      .def("new_pool", [](SharedMachine& self) { return self->memory.new_pool(); })
      .def("use_pool", [](SharedMachine& self, PoolId pool) { self->memory.use_pool(pool); })
      .def("leave_pool", [](SharedMachine& self, PoolId pool) { self->memory.leave_pool(pool); })
      .def("unrecorded_uses",
           [](SharedMachine& self) {
             const std::vector<Access> uses = self->memory.unrecorded_uses();
             std::vector<std::string> texts;
             texts.reserve(uses.size());
             for (const Access& use : uses) texts.push_back(to_json(use));
             return texts;
           })
      .def("take_tape",
           [](SharedMachine& self, bool go_on) {
             const Tape tape = std::exchange(self->streams.tape, Tape{.running = go_on});
             return to_json(tape);
           })
      .def("stack", stack_of)
      .def("finding_count", finding_count)
      .def("record", [](SharedMachine& self) { return record_of(*self.lock(), false); })
      .def("start_record",
           [](SharedMachine& self, const py::bytes& stem, std::string first_line, const py::bytes& token,
              bool with_trace) {
             self.start_record({stem, std::move(first_line), token, with_trace});
           })
      .def("end_record", &SharedMachine::end_record);
}

}  // namespace foothill

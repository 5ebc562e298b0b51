// The Python module. Loading it registers kernels, so attach() must follow at once.
#include <pybind11/functional.h>
#include <torch/csrc/utils/pybind.h>

#include "backend/dispatch/capture.h"
#include "backend/dispatch/describe.h"
#include "backend/dispatch/launcher.h"
#include "backend/dispatch/observer.h"
#include "backend/dispatch/tracing.h"
#include "backend/dispatch/vet.h"
#include "backend/hccl/group.h"
#include "backend/ops/tile.h"
#include "backend/ops/triton.h"
#include "backend/runtime/allocator.h"
#include "backend/runtime/autograd_threads.h"
#include "backend/runtime/device.h"
#include "backend/runtime/generator.h"
#include "backend/runtime/guard.h"
#include "backend/runtime/held.h"
#include "backend/runtime/hooks.h"
#include "backend/runtime/loan.h"
#include "backend/runtime/pace.h"
#include "backend/runtime/scope.h"
#include "backend/runtime/site.h"
#include "backend/runtime/skipped_reads.h"
#include "backend/runtime/switches.h"
#include "backend/runtime/sync.h"
#include "backend/skipping/host_copies.h"
#include "backend/skipping/intercept.h"
#include "tile/ir/mistake.h"

namespace foothill {
namespace {

// `configure` is leaked, as it may be needed while the interpreter ends.
void start(const py::capsule& shared, bool is_late, py::function configure) {
  attach(*shared.get_pointer<SharedMachine>());
  before_first_use([is_late, count = device_count(), configure = configure.release()] {
    {
      const py::gil_scoped_acquire gil;
      configure();
    }
    if (is_late || device_count() > count) add_autograd_threads();
  });
  register_guard();
  register_hooks();
  register_allocator();
  register_loans();
  register_launches();
  register_observers();
  register_interception();
  if (machine().settings().is_sizing) skip_host_copies();
}

void sleep(double cycles) {
  initialize();
  const Site site = here().site;
  const Op& op = machine()->catalog.define("npu::_sleep", "npu::_sleep(int cycles) -> ()", {"cycles"});
  Launch launch{.op = &op, .stream = current_stream(-1), .site = site, .attributes = {{0, cycles}}};
  issue(launch, [](Launch& /*launch*/) {});
}

// For reads that reach no operator, such as tolist().
void host_reads(const at::Tensor& tensor, const std::string& name) {
  if (!machine()->pinned.in_flight() || !tensor.is_cpu() || !tensor.has_storage() || tensor.dim() > kMaxDims) return;
  const Site site = here().site;
  const Op& op = machine()->catalog.define(name, "", {"self"});
  Launch access{.op = &op, .stream = kHost, .site = site};
  add_operand(access, tensor, 0, Use::read);
  machine()->pinned.touch(access);
}

void replay_here(const Graph& graph) {
  replay(machine(), graph, current_stream(graph.origin.device), here().site);
  observe_host_accesses();
}

void signal_here(const std::shared_ptr<ExternalEvent>& event, ExternalEvent::Action action, c10::Stream stream) {
  initialize();
  signal(machine(), event, action, from_torch(stream), here().site);
}

// A finding about a line of a capture, made at a replay.
void note_replayed(std::string_view id, const std::string& op, std::string detail, Site captured) {
  const Site site = here().site;
  machine()->note({&rule(id), {{"captured", captured}, {"at", site}}, op, std::move(detail)});
}

// Python gives a line as (file, number), and a fault as (detail, the peer's line or None).
void oversee(py::object watcher) {
  const auto line = [](const py::handle& pair) {
    const auto [file, number] = pair.cast<std::pair<std::string, int>>();
    return SourceLine(file, number);
  };
  const auto fault = [line](const py::tuple& given) {
    return Fault{"ranks-stalled", given[0].cast<std::string>(),
                 given[1].is_none() ? std::nullopt : std::optional(line(given[1]))};
  };
  const py::handle own = watcher.release();
  find_lines_with([=](Site site) {
    const py::gil_scoped_acquire gil;
    return line(own.attr("line")(site));
  });
  overseer().stalled = [=](const std::string& call, const auto& awaited, std::int64_t progress) {
    const py::gil_scoped_acquire gil;
    const py::object found = own.attr("stalled")(call, awaited, progress);
    return found.is_none() ? std::nullopt : std::optional(fault(found));
  };
  overseer().lost = [=](const std::string& call, const auto& awaited, const std::string& message) {
    const py::gil_scoped_acquire gil;
    return fault(own.attr("lost")(call, awaited, py::bytes(message)));
  };
  // These two run as an exception passes, and must not raise another.
  const auto tell = [own](const char* what, auto... arguments) {
    const py::gil_scoped_acquire gil;
    try {
      own.attr(what)(arguments...);
    } catch (py::error_already_set& error) {
      error.discard_as_unraisable(what);
    }
  };
  overseer().resumed = [tell] { tell("resumed"); };
  overseer().left = [tell](int group) { tell("left", group); };
}

// This module and the tile compiler's may be built with different releases of pybind11, which then share nothing.
void translate(std::exception_ptr thrown) {  // NOLINT(performance-unnecessary-value-param)
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const tile::Mistake& mistake) {
    py::set_error(py::module_::import("foothill._tile_core").attr("Mistake"),
                  py::make_tuple(mistake.code, mistake.line.file, mistake.line.number, mistake.what()));
  }
}

}  // namespace
}  // namespace foothill

PYBIND11_MODULE(_backend, module) {
  using namespace foothill;
  using NoGil = py::call_guard<py::gil_scoped_release>;

  py::register_local_exception_translator(translate);
  module.def("attach", start);
  module.def("initialize", initialize);
  module.def("initialized", initialized);
  module.def("in_bad_fork", in_bad_fork);
  module.def("wait_for_autograd_threads", wait_for_autograd_threads, NoGil());
  module.def("current_device", current_device);
  module.def("device_count", device_count);
  module.def("empty_cache", empty_cache, NoGil());
  module.def("finish_held_work", finish_held_work, NoGil());
  module.def("runs_later", [] { return runs_later(current_stream(-1)); });
  module.def("site", [] { return here().site; });
  module.def("note_replayed", note_replayed);
  module.def("set_device", set_current_device);
  module.def("synchronize", synchronize_device, NoGil());
  module.def("current_stream", [](int device) { return current_stream(device).index; });
  module.def("set_stream", [](c10::Stream stream) { set_current_stream(from_torch(stream)); });
  module.def("stream_handle", [](c10::Stream stream) { return handle(from_torch(stream)); });
  module.def("elapsed_time", [](Address start, Address end) {
    return c10::impl::getDeviceGuardImpl(kNpu)->elapsedTime(pointer_to(start), pointer_to(end), 0);
  });
  module.def("follow_job_clock", [](Address clock, std::function<void(std::int64_t)> wait) {
    follow_job_clock(*reinterpret_cast<JobClock*>(pointer_to(clock)), std::move(wait));
  });
  module.def("sync_debug", [] { return static_cast<int>(sync_debug()); });
  module.def("set_sync_debug", [](int mode) { set_sync_debug(static_cast<SyncDebug>(mode)); });
  module.def("sleep", foothill::sleep);
  module.def("default_generator", [](int device) { return default_generator(device); });
  module.def("exchange_pool", exchange_pool);
  module.def("erase_stream", [](const at::Tensor& tensor, c10::Stream stream) {
    erase_stream(tensor.storage().data_ptr(), from_torch(stream));
  });
  module.def("note_rule", note_rule, py::arg("rule"), py::arg("op"), py::arg("detail") = "", py::arg("remedy") = "");
  module.def("in_launch", [] { return kernel_device() >= 0 && !is_tracing() && !in_trial(); });
  module.def("is_known",
             [](const at::Tensor& tensor) { return !skips_values() || content_of(tensor) == Content::known; });
  module.def("take_skipped_scalar", [] { return static_cast<int>(take_skipped_scalar()); });
  module.def("format_of", [](const at::Tensor& tensor) {
    return static_cast<int>(allocation_of(tensor.storage().data_ptr()).format);
  });
  module.def("set_format", [](const at::Tensor& tensor, int format) {
    set_format(tensor.storage().data_ptr(), static_cast<Format>(format));
  });
  module.def("stand_in", stand_in);
  module.def("traced_launch", [](const py::function& call) {
    return py::capsule(new Launch(traced_launch([&] { call(); })), [](void* own) { delete static_cast<Launch*>(own); });
  });
  module.def("host_reads", host_reads);
  module.def("capturing", [] { return capturing(current_stream(-1)); });
  module.def("oversee", oversee);
  py::class_<Exchange>(module, "Exchange", py::module_local())
      .def(py::init(
          [](const std::optional<c10::intrusive_ptr<c10d::Backend>>& gloo, int own, int size, std::vector<int> live) {
            return Exchange(gloo.value_or(c10::intrusive_ptr<c10d::Backend>()), {own, size, std::move(live)});
          }));
  module.def("hccl_group",
             [](const Exchange& exchange, int number, std::string name, std::vector<int> ranks,
                std::vector<int> devices, std::uint64_t server, std::pair<std::int64_t, std::int64_t> buffers) {
               return make_hccl_group(exchange, {number, std::move(name), std::move(ranks), std::move(devices), server,
                                                 buffers.first, buffers.second});
             });
  module.def("fuse_next_collective", fuse_next_collective);
  module.def("host_group", make_host_group);
  module.def("recast", [](const std::vector<at::Tensor>& tensors, int role) {
    for (const at::Tensor& tensor : tensors) {
      if (on_npu(tensor) && tensor.has_storage()) recast(tensor.storage().data_ptr(), static_cast<Role>(role));
    }
  });

  module.def("begin_task_group", [](c10::Stream stream) {
    const Stream own = from_torch(stream);
    const Site site = here().site;
    machine()->begin_task_group(own, site);
  });
  module.def("end_task_group", [](c10::Stream stream) {
    const Stream own = from_torch(stream);
    return machine()->end_task_group(own);
  });
  module.def("begin_update", [](c10::Stream stream, const TaskGroup& group, bool same_tensors) {
    begin_update(from_torch(stream), group, same_tensors);
  });
  module.def("end_update", [](c10::Stream stream) { end_update(from_torch(stream)); });
  py::class_<Switches>(module, "Switches", py::module_local())
      .def_readwrite("hf32_convolution", &Switches::hf32_convolution)
      .def_readwrite("hf32_matmul", &Switches::hf32_matmul)
      .def_readwrite("is_compatible", &Switches::is_compatible)
      .def_readwrite("fills_empty", &Switches::fills_empty);
  module.attr("switches") = &switches();
  py::class_<TaskGroup>(module, "TaskGroup", py::module_local());  // NOLINT(bugprone-unused-raii)
  // Actions and modes are numbered as their enums are.
  py::class_<ExternalEvent, std::shared_ptr<ExternalEvent>>(module, "ExternalEvent", py::module_local())
      .def(py::init<>())
      .def(
          "signal",
          [](const std::shared_ptr<ExternalEvent>& self, int action, c10::Stream stream) {
            signal_here(self, static_cast<ExternalEvent::Action>(action), stream);
          },
          NoGil());

  py::class_<TileOperator, std::shared_ptr<TileOperator>>(module, "TileOperator", py::module_local())
      .def(py::init([](const py::capsule& kernel, TileOperator::Tell tell) {
             return std::make_shared<TileOperator>(*kernel.get_pointer<std::shared_ptr<tile::Kernel>>(),
                                                   std::move(tell));
           }),
           py::arg("kernel"), py::arg("tell") = py::none())
      .def("launch", &TileOperator::launch, NoGil());
  py::class_<TritonOperator, std::shared_ptr<TritonOperator>>(module, "TritonOperator", py::module_local())
      .def(py::init([](const py::capsule& kernel, TritonOperator::Tell tell) {
        return std::make_shared<TritonOperator>(*kernel.get_pointer<std::shared_ptr<triton::Kernel>>(),
                                                std::move(tell));
      }))
      .def("launch", &TritonOperator::launch, NoGil())
      .def("rehearse", &TritonOperator::rehearse, NoGil());
  py::class_<Graph, std::shared_ptr<Graph>>(module, "Graph", py::module_local())
      .def(py::init<>())
      .def("begin", [](const std::shared_ptr<Graph>& self, PoolId pool,
                       int mode) { begin_capture(self, pool, static_cast<CaptureMode>(mode)); })
      .def("end", end_capture)
      .def("replay", replay_here, NoGil());
}

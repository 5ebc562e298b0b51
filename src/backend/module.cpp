// The Python module. Loading it registers kernels, so attach() must follow at once.
#include <torch/csrc/utils/pybind.h>

#include "backend/dispatch/capture.h"
#include "backend/dispatch/describe.h"
#include "backend/dispatch/launcher.h"
#include "backend/dispatch/observer.h"
#include "backend/dispatch/tracing.h"
#include "backend/hccl/group.h"
#include "backend/ops/tile.h"
#include "backend/runtime/allocator.h"
#include "backend/runtime/autograd_threads.h"
#include "backend/runtime/device.h"
#include "backend/runtime/generator.h"
#include "backend/runtime/guard.h"
#include "backend/runtime/hooks.h"
#include "backend/runtime/loan.h"
#include "backend/runtime/scope.h"
#include "backend/runtime/site.h"
#include "backend/runtime/sync.h"
#include "backend/skipping/intercept.h"
#include "tile/ir/mistake.h"

namespace foothill {
namespace {

void start(const py::capsule& shared, bool is_late) {
  attach(*shared.get_pointer<SharedMachine>());
  if (is_late) before_first_use(add_autograd_threads);
  register_guard();
  register_hooks();
  register_allocator();
  register_loans();
  register_launches();
  register_observers();
  register_interception();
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
  module.def("set_device", set_current_device);
  module.def("synchronize", synchronize_device, NoGil());
  module.def("current_stream", [](int device) { return current_stream(device).index; });
  module.def("set_stream", [](c10::Stream stream) { set_current_stream(from_torch(stream)); });
  module.def("stream_handle", [](c10::Stream stream) { return handle(from_torch(stream)); });
  module.def("elapsed_time", [](Address start, Address end) {
    return c10::impl::getDeviceGuardImpl(kNpu)->elapsedTime(pointer_to(start), pointer_to(end), 0);
  });
  module.def("sync_debug", [] { return static_cast<int>(sync_debug()); });
  module.def("set_sync_debug", [](int mode) { set_sync_debug(static_cast<SyncDebug>(mode)); });
  module.def("sleep", foothill::sleep);
  module.def("default_generator", [](int device) { return default_generator(device); });
  module.def("exchange_pool", exchange_pool);
  module.def("erase_stream", [](const at::Tensor& tensor, c10::Stream stream) {
    erase_stream(tensor.storage().data_ptr(), from_torch(stream));
  });
  module.def("note_rule", note_rule, py::arg("rule"), py::arg("op"), py::arg("detail") = "");
  module.def("in_launch", [] { return kernel_device() >= 0 && !is_tracing(); });
  module.def("is_known",
             [](const at::Tensor& tensor) { return !skips_values() || content_of(tensor) == Content::known; });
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
  module.def("hccl_group", make_hccl_group);

  py::class_<TileOperator>(module, "TileOperator", py::module_local())
      .def(py::init(
          [](const py::capsule& kernel) { return TileOperator(*kernel.get_pointer<std::shared_ptr<tile::Kernel>>()); }))
      .def("launch", &TileOperator::launch, NoGil());
  py::class_<Graph, std::shared_ptr<Graph>>(module, "Graph", py::module_local())
      .def(py::init<>())
      .def("begin", begin_capture)
      .def("end", end_capture)
      .def("replay", replay_here, NoGil());
}

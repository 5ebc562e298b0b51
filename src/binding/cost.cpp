#include <pybind11/stl.h>

#include <map>
#include <memory>

#include "binding/bindings.h"
#include "binding/call.h"
#include "cost/doubts.h"
#include "cost/host.h"
#include "cost/links.h"
#include "cost/measurements.h"
#include "cost/model.h"
#include "launch/constants.h"
#include "machine/shared_machine.h"
#include "ops/table.h"

namespace py = pybind11;

namespace foothill {
namespace {

// Work that keeps the name of its operator alive.
struct NamedWork : Work {
  std::shared_ptr<const Op> owner;
  std::string_view family;
};

// The argument's name (empty for a result), whether it is written, its dtype and shape, and the bytes under it.
using Tensor = std::tuple<std::string, bool, std::string_view, std::vector<std::int64_t>, std::int64_t>;
using Numbers = std::map<std::string, double>;

NamedWork call_work(const std::string& name, const std::vector<Tensor>& tensors, const Numbers& attributes) {
  Call call(name);
  for (const auto& [argument, written, dtype, shape, bytes] : tensors) call.add(argument, written, dtype, shape, bytes);
  for (const auto& [argument, value] : attributes) call.set(argument, value);
  return {work_of(call.launch), call.op(), call.op()->row->formula->family};
}

void bind_work(py::module_& module) {
  py::enum_<Collective>(module, "Collective")
      .value("all_reduce", Collective::all_reduce)
      .value("all_gather", Collective::all_gather)
      .value("reduce_scatter", Collective::reduce_scatter)
      .value("all_to_all", Collective::all_to_all)
      .value("broadcast", Collective::broadcast)
      .value("send", Collective::send);
  py::class_<NamedWork>(module, "Work")
      .def_property_readonly("kind", [](const NamedWork& self) { return name(self.kind); })
      .def_property_readonly("has_few_rows", [](const NamedWork& self) { return has_few_rows(self); })
      .def_readonly("family", &NamedWork::family)
      .def_property(
          "dtype", [](const NamedWork& self) { return name(self.dtype); },
          [](NamedWork& self, std::string_view dtype) { self.dtype = dtype_named(dtype); })
      .def_readwrite("cube_flops", &Work::cube_flops)
      .def_readwrite("vector_ops", &Work::vector_ops)
      .def_readwrite("memory_bytes", &Work::memory_bytes)
      .def_readwrite("benchmark_copies", &Work::benchmark_copies)
      .def_readwrite("has_call", &Work::has_call)
      .def_readwrite("gradients", &Work::gradients)
      .def_property(
          "is_masked", [](const NamedWork& self) { return self.scores.is_masked; },
          [](NamedWork& self, bool is_masked) { self.scores.is_masked = is_masked; })
      .def("take_laser", [](NamedWork& self) { self.scores.kernel = Scores::Kernel::laser; })
      .def(py::init<>());

  module.def("call_work", call_work, py::arg("op"), py::arg("tensors"), py::arg("attributes") = Numbers());
  module.def("launch_work", [](const py::capsule& traced) {
    const Launch& launch = *traced.get_pointer<Launch>();
    return NamedWork{work_of(launch), nullptr, launch.op->row->formula->family};
  });
  module.def(
      "matmul_work",
      [](double count, double rows, double depth, double columns, std::string_view dtype, int bits,
         bool is_left_transposed) {
        return NamedWork{
            matmul_work({count, rows, depth, columns, bits, false, is_left_transposed}, dtype_named(dtype))};
      },
      py::arg("count"), py::arg("rows"), py::arg("depth"), py::arg("columns"), py::arg("dtype"), py::arg("bits"),
      py::arg("is_left_transposed") = false);
  module.def("grouped_matmul_work",
             [](double count, double rows, double depth, double columns, std::string_view dtype, int bits) {
               NamedWork work{matmul_work({count, rows, depth, columns, bits}, dtype_named(dtype))};
               work.kind = Kind::grouped_matmul;
               return work;
             });
  module.def("dynamic_linear_work", [](double rows, double depth, double columns) {
    return NamedWork{dynamic_linear_work({1, rows, depth, columns, 8})};
  });
  module.def("expert_mlp_work", [](double tokens, double experts, double top_k, double local, double hidden,
                                   double size, std::string_view dtype) {
    const DType type = dtype_named(dtype);
    return NamedWork{expert_mlp_work({tokens, experts, top_k, local}, hidden, size, type, 8 * item_bytes(type))};
  });
  module.def("attention_work", [](double sequences, double heads, double key_heads, double queries, double visible_keys,
                                  double key_size, double value_size, double cached_bytes, std::string_view dtype) {
    const Scores scores{sequences, heads, key_heads, queries, visible_keys};
    return NamedWork{attention_work(scores, key_size, value_size, cached_bytes, dtype_named(dtype))};
  });
  module.def(
      "collective_work",
      [](Collective collective, double bytes, int ranks, int stride) {
        return NamedWork{collective_work({collective, bytes, ranks, stride})};
      },
      py::arg("collective"), py::arg("bytes"), py::arg("ranks"), py::arg("stride") = 1);
  module.def("transfer", [](Collective collective, double bytes, int ranks, double bytes_per_second, double latency) {
    const Transfer found = transfer({collective, bytes, ranks}, {bytes_per_second, latency});
    return std::pair(found.seconds, found.algorithm);
  });
}

CostModel with_constants(const Chip& chip, const Numbers& changes) {
  const auto constants = std::make_shared<Constants>(fitted_constants());
  for (const Knob& knob : knobs()) {
    if (const auto change = changes.find(knob.name); change != changes.end()) {
      knob.in(*constants) = change->second;
    }
  }
  return CostModel(chip, constants);
}

CostModel calibrated(const CostModel& analytic, const CostModel& reference, const std::vector<const NamedWork*>& works,
                     const std::vector<double>& seconds, bool exact) {
  std::vector<Measurement> measurements;
  measurements.reserve(works.size());
  for (std::size_t index = 0; index < works.size(); ++index) measurements.push_back({*works[index], seconds.at(index)});
  return analytic.calibrated(
      std::make_shared<Measurements>(measurements, reference.chip(), reference.constants(), exact));
}

}  // namespace

void bind_cost(py::module_& module) {
  bind_work(module);
  py::class_<Price>(module, "Price")
      .def(py::init<>())
      .def_readonly("seconds", &Price::seconds)
      .def_readonly("startup", &Price::startup)
      .def_readonly("cube", &Price::cube)
      .def_readonly("vector", &Price::vector)
      .def_readonly("memory", &Price::memory)
      .def_readonly("link", &Price::link)
      .def_readonly("call", &Price::call)
      .def_readonly("measured", &Price::measured)
      .def_readonly("corrected", &Price::corrected)
      .def_readonly("error", &Price::error)
      .def_readonly("low", &Price::low)
      .def_readonly("high", &Price::high)
      .def_readonly("unbacked", &Price::unbacked)
      .def_property_readonly("source", [](const Price& self) { return name(self.source()); })
      .def_property_readonly("bound", &Price::bound)
      .def("add", &Price::add, py::arg("other"), py::arg("times") = 1);
  py::class_<CostModel>(module, "CostModel")
      .def(py::init(&with_constants), py::arg("chip"), py::arg("constants") = Numbers())
      .def("calibrated", calibrated)
      .def_property_readonly("chip", [](const CostModel& self) { return self.chip(); })
      .def("price", [](const CostModel& self, const NamedWork& work) { return self.price(work); })
      .def("dispatch_seconds",
           [](const CostModel& self, std::string_view op) { return host_seconds(self.chip(), host_call_of(op)); })
      .def("call_seconds", [](const CostModel& self, const std::vector<const NamedWork*>& works) {
        std::vector<double> seconds;
        seconds.reserve(works.size());
        for (const NamedWork* work : works) {
          const Price price = self.price(*work);
          seconds.push_back(price.seconds + price.call);
        }
        return seconds;
      });
  module.def("chance_in", [](const NamedWork& work) { return chance_in(work); });
  module.def("constants", [] {
    std::map<std::string_view, std::tuple<double, double, double>> all;
    for (const Knob& knob : knobs()) all[knob.name] = {knob.fitted, knob.lowest, knob.highest};
    return all;
  });
}

void bind_tape(py::module_& module) {
  // Those of the launches since the last call.
  module.def("take_works", [](SharedMachine& machine) {
    std::vector<NamedWork> works;
    const Tape tape = std::exchange(machine->streams.tape, Tape{.running = true, .keeps_work = true});
    works.reserve(tape.works.size());
    for (const Work& work : tape.works) works.push_back({work});
    return works;
  });
}

}  // namespace foothill

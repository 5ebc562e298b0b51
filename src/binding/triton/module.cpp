// The Triton compiler, as foothill._triton_core.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "triton/ir/functions.h"
#include "triton/kernel.h"

namespace py = pybind11;

namespace foothill::triton {
namespace {

using Ids = std::vector<Id>;
using Numbers = std::vector<Index>;

void bind_program(py::module_& module) {
  py::class_<Instruction> instruction(module, "Instruction");
  py::class_<Block>(module, "Block")
      .def(py::init<std::vector<Instruction>, Ids, Ids>(), py::arg("instructions"), py::arg("arguments"),
           py::arg("yields"));
  instruction.def(
      py::init([](std::string_view op, Ids inputs, Ids results, int line, std::vector<Block> blocks,
                  std::string_view combine, int axis, Numbers numbers, Index integer, double real,
                  std::string_view item, bool is_reversed, bool is_clamped, bool is_volatile, std::string text) {
        return Instruction{op_named(op), std::move(inputs),  std::move(results),
                           line,         std::move(blocks),  op_named(combine),
                           axis,         std::move(numbers), integer,
                           real,         dtype_named(item),  is_reversed,
                           is_clamped,   is_volatile,        std::move(text)};
      }),
      py::arg("op"), py::arg("inputs"), py::arg("results"), py::arg("line"), py::arg("blocks") = py::list(),
      py::arg("combine") = "add", py::arg("axis") = 0, py::arg("numbers") = py::list(), py::arg("integer") = 0,
      py::arg("real") = 0.0, py::arg("item") = "float32", py::arg("is_reversed") = false, py::arg("is_clamped") = false,
      py::arg("is_volatile") = false, py::arg("text") = "");
  py::class_<Program>(module, "Program")
      .def(py::init<>())
      .def_readwrite("name", &Program::name)
      .def_readwrite("parameters", &Program::parameters)
      .def_readwrite("body", &Program::body)
      .def("value",
           [](Program& self, std::string_view item, const Numbers& shape, bool is_pointer) {
             self.types.push_back({dtype_named(item), Shape(shape), is_pointer});
             return self.types.size() - 1;
           })
      .def("line", [](Program& self, std::string file, int number) {
        self.lines.push_back({std::move(file), number});
        return self.lines.size() - 1;
      });
}

void bind_kernel(py::module_& module) {
  py::class_<Need::Live>(module, "Live")
      .def_readonly("value", &Need::Live::value)
      .def_readonly("line", &Need::Live::line)
      .def_readonly("bytes", &Need::Live::bytes)
      .def_readonly("is_scratch", &Need::Live::is_scratch);
  py::class_<Need>(module, "Need")
      .def_property_readonly("space", [](const Need& self) { return static_cast<int>(self.space); })
      .def_readonly("capacity", &Need::capacity)
      .def_readonly("bytes", &Need::bytes)
      .def_readonly("least_bytes", &Need::least_bytes)
      .def_readonly("doubled_bytes", &Need::doubled_bytes)
      .def_readonly("peak", &Need::peak);
  py::class_<Kernel, std::shared_ptr<Kernel>>(module, "Kernel")
      .def(py::init<Program, Chip, bool>(), py::arg("program"), py::arg("chip"), py::arg("doubles"))
      .def_property_readonly("needs", &Kernel::needs)
      .def_property_readonly("writes_anywhere", &Kernel::writes_anywhere)
      .def("writes", &Kernel::writes)
      .def("__str__", [](const Kernel& self) { return describe(self.program()); })
      .def("capsule", [](const std::shared_ptr<Kernel>& self) {
        return py::capsule(new std::shared_ptr<Kernel>(self),
                           [](void* held) { delete static_cast<std::shared_ptr<Kernel>*>(held); });
      });
}

}  // namespace
}  // namespace foothill::triton

PYBIND11_MODULE(_triton_core, module) {
  py::module_::import("foothill._core");
  foothill::triton::bind_program(module);
  foothill::triton::bind_kernel(module);
  module.def("functions", [] {
    std::map<std::string_view, int> inputs;
    for (const auto& function : foothill::triton::functions()) inputs[function.name] = function.inputs;
    return inputs;
  });
}

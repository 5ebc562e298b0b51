#include "launch/chip.h"

#include <pybind11/stl.h>

#include "binding/bindings.h"

namespace py = pybind11;

namespace foothill {

void bind_chip(py::module_& module) {
  py::class_<Chip> chip(module, "Chip");
  chip.def(py::init<>())
      .def_readwrite("name", &Chip::name)
      .def_property(
          "series", [](const Chip& self) { return self.generation->name; },
          [](Chip& self, std::string_view series) { self.generation = &generation(series); })
      .def_property_readonly("has_small_floats", [](const Chip& self) { return self.generation->has_small_floats; })
      .def_property_readonly("unified_buffer_bytes", [](const Chip& self) { return self.generation->buffers.unified; })
      .def("reserved_bytes", &Chip::reserved_bytes, py::arg("of_bytes"));
  for (const ChipField& field : chip_fields()) {
    std::visit([&](auto member) { chip.def_readwrite(field.name, member); }, field.member);
  }
  py::class_<ChipField>(module, "ChipField")
      .def_readonly("name", &ChipField::name)
      .def_readonly("lowest", &ChipField::lowest)
      .def_readonly("highest", &ChipField::highest)
      .def_property_readonly("is_flat",
                             [](const ChipField& self) { return self.bears == ChipField::Bears::on_flat_kernels; })
      .def_property_readonly("bears_on_kernels",
                             [](const ChipField& self) { return self.bears != ChipField::Bears::on_no_kernel; });
  module.def("chips", [] { return chips(); });
  module.def("chip_fields", [] { return std::vector(chip_fields().begin(), chip_fields().end()); });
  module.def("series", [] {
    std::vector<std::string_view> names;
    for (const Generation& each : generations()) names.push_back(each.name);
    return names;
  });
}

}  // namespace foothill

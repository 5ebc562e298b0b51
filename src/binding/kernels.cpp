#include "kernels/kernels.h"

#include <pybind11/stl.h>

#include <vector>

#include "binding/bindings.h"

namespace foothill {

void bind_kernels(pybind11::module_& module) {
  module.def("instruction_set", [] { return kernels().name; });
  module.def("instruction_sets", [] {
    std::vector<std::string_view> names;
    for (const Kernels* each : available_kernels()) names.push_back(each->name);
    return names;
  });
  // For benchmarks: the first returns how many FLOPs it did.
  module.def("spin", [](std::int64_t rounds) {
    std::int64_t flops = 0;
    kernels().spin(rounds, &flops);
    return flops;
  });
  module.def("stream", [](const pybind11::buffer& buffer) {
    const pybind11::buffer_info floats = buffer.request();
    return kernels().stream(static_cast<const float*>(floats.ptr), floats.size * floats.itemsize / 4);
  });
}

}  // namespace foothill

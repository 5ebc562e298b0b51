#include "launch/chip.h"

#include <pybind11/stl.h>

#include "binding/bindings.h"

namespace foothill {

void bind_chip(pybind11::module_& module) {
  pybind11::class_<Chip>(module, "Chip")
      .def(pybind11::init<>())
      .def_readwrite("name", &Chip::name)
      .def_readwrite("series", &Chip::series)
      .def_readwrite("soc_version", &Chip::soc_version)
      .def_readwrite("cube_cores", &Chip::cube_cores)
      .def_readwrite("vector_cores", &Chip::vector_cores)
      .def_readwrite("clock_hz", &Chip::clock_hz)
      .def_readwrite("l2_bytes", &Chip::l2_bytes)
      .def_readwrite("memory_bytes", &Chip::memory_bytes)
      .def_readwrite("memory_bytes_per_second", &Chip::memory_bytes_per_second)
      .def_readwrite("cube_fp16_flops", &Chip::cube_fp16_flops)
      .def_readwrite("cube_bf16_flops", &Chip::cube_bf16_flops)
      .def_readwrite("cube_fp32_flops", &Chip::cube_fp32_flops)
      .def_readwrite("vector_fp16_ops", &Chip::vector_fp16_ops)
      .def_readwrite("link_bytes_per_second", &Chip::link_bytes_per_second)
      .def_readwrite("link_latency_seconds", &Chip::link_latency_seconds)
      .def_readwrite("server_devices", &Chip::server_devices)
      .def_readwrite("full_mesh", &Chip::full_mesh)
      .def_readwrite("network_bytes_per_second", &Chip::network_bytes_per_second)
      .def_readwrite("network_latency_seconds", &Chip::network_latency_seconds)
      .def_readwrite("flat", &Chip::flat)
      .def_readwrite("compute_efficiency", &Chip::compute_efficiency)
      .def_readwrite("memory_efficiency", &Chip::memory_efficiency)
      .def_readwrite("link_efficiency", &Chip::link_efficiency)
      .def_readwrite("cube_startup_seconds", &Chip::cube_startup_seconds)
      .def_readwrite("vector_startup_seconds", &Chip::vector_startup_seconds)
      .def_readwrite("collective_startup_seconds", &Chip::collective_startup_seconds)
      .def_readwrite("host_dispatch_seconds", &Chip::host_dispatch_seconds)
      .def_readwrite("host_bytes_per_second", &Chip::host_bytes_per_second);
  module.def("chips", [] { return chips(); });
}

}  // namespace foothill

#include "cost/host.h"

#include <pybind11/stl.h>

#include <map>

#include "binding/bindings.h"

namespace foothill {

void bind_host(pybind11::module_& module) {
  module.def("host_shares", [] {
    std::map<std::string_view, double> all;
    for (const HostShare& share : host_shares()) all[share.name] = share.units;
    return all;
  });
  module.def("host_call_of",
             [](std::string_view op) { return host_shares()[static_cast<std::size_t>(host_call_of(op))].name; });
  module.def("host_doubt", [](const Chip& chip) {
    const Doubt doubt = host_doubt(chip);
    return std::tuple(doubt.error, doubt.low, doubt.high);
  });
}

}  // namespace foothill

#include <pybind11/stl.h>

#include <fstream>

#include "advice/advice.h"
#include "binding/bindings.h"
#include "cost/families.h"
#include "cost/price.h"

namespace py = pybind11;

namespace foothill {
namespace {

py::list kernels_of(const Journal& journal) {
  py::list rows;
  for (const Journal::Entry& entry : journal.entries) {
    if (entry.kind != Journal::Kind::launch) continue;
    rows.append(py::make_tuple(entry.op, entry.stream.device, entry.stream.index, entry.site, entry.host.start.count(),
                               entry.host.end.count(), entry.run.start.count(), entry.run.end.count(),
                               entry.allocated_bytes));
  }
  return rows;
}

py::list stalls_of(const Journal& journal) {
  py::list rows;
  for (const Journal::Entry& entry : journal.entries) {
    if (entry.kind != Journal::Kind::sync || entry.host.start == entry.host.end) continue;
    rows.append(py::make_tuple(entry.site, entry.host.start.count(), entry.host.end.count()));
  }
  return rows;
}

std::set<Site> sites_of(const Journal& journal) {
  std::set<Site> sites;
  for (const Journal::Entry& entry : journal.entries) sites.insert(entry.site);
  return sites;
}

py::list advice_for(const Journal& journal, const CostModel& costs, std::vector<std::string> op_names,
                    std::vector<int> lines, std::set<Site> unpinned, std::set<Site> summing, bool known_safe) {
  const auto price_launch = [&](const Launch& launch) {
    return from_seconds(costs.price(work_of(launch, family_of(*launch.op))).seconds);
  };
  py::list rows;
  for (const Advice& advice : advise({journal, std::move(op_names), std::move(lines), std::move(unpinned),
                                      std::move(summing), known_safe, price_launch})) {
    rows.append(py::dict(py::arg("kind") = advice.kind, py::arg("detail") = advice.detail,
                         py::arg("sites") = advice.sites, py::arg("count") = advice.count,
                         py::arg("launches") = advice.launches, py::arg("gain") = advice.gain.count(),
                         py::arg("extrapolated") = advice.extrapolated));
  }
  return rows;
}

}  // namespace

void bind_journal(py::module_& module) {
  py::class_<Journal>(module, "Journal")
      .def(py::init([](const std::string& path) {
        std::ifstream file(path, std::ios::binary);
        return read_journal(file);
      }))
      .def("kernels", kernels_of)
      .def("stalls", stalls_of)
      .def("sites", sites_of)
      .def("advise", advice_for);
}

}  // namespace foothill

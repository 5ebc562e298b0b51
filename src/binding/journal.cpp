#include <pybind11/stl.h>

#include <algorithm>
#include <fstream>

#include "advice/advice.h"
#include "binding/bindings.h"
#include "cost/host.h"
#include "cost/model.h"
#include "ops/table.h"

namespace py = pybind11;

namespace foothill {
namespace {

using Entry = Journal::Entry;

template <typename Keep>
std::vector<Entry> entries_where(const Journal& journal, Keep keep) {
  std::vector<Entry> found;
  std::ranges::copy_if(journal.entries, std::back_inserter(found), keep);
  return found;
}

std::vector<Entry> kernels_of(const Journal& journal) {
  return entries_where(journal, [](const Entry& entry) { return entry.kind == Journal::Kind::launch; });
}

std::vector<Entry> stalls_of(const Journal& journal) {
  return entries_where(journal, [](const Entry& entry) {
    return entry.kind == Journal::Kind::sync && entry.host.start != entry.host.end;
  });
}

std::set<Site> sites_of(const Journal& journal) {
  std::set<Site> sites;
  for (const Journal::Entry& entry : journal.entries) sites.insert(entry.site);
  return sites;
}

std::vector<Advice> advice_for(const Journal& journal, const CostModel& costs, std::vector<std::string> op_names,
                               std::vector<int> lines, std::set<Site> unpinned, std::set<Site> summing,
                               std::set<Site> deciding, std::set<Site> updating, bool known_safe,
                               std::map<std::string, double> tuned) {
  const auto price = [&](const Work& work) { return from_seconds(costs.price(work).seconds); };
  const auto dispatch = [&](std::string_view op) { return from_seconds(host_seconds(costs.chip(), host_call_of(op))); };
  return advise({journal, std::move(op_names), std::move(lines), std::move(unpinned), std::move(summing),
                 std::move(deciding), std::move(updating), known_safe, price, dispatch, std::move(tuned)});
}

}  // namespace

void bind_journal(py::module_& module) {
  // Times are picoseconds.
  py::class_<Entry>(module, "Entry")
      .def_readonly("op", &Entry::op)
      .def_readonly("site", &Entry::site)
      .def_readonly("allocated_bytes", &Entry::allocated_bytes)
      .def_property_readonly("device", [](const Entry& self) { return self.stream.device; })
      .def_property_readonly("stream", [](const Entry& self) { return handle(self.stream); })
      .def_property_readonly("host_start", [](const Entry& self) { return self.host.start.count(); })
      .def_property_readonly("host_end", [](const Entry& self) { return self.host.end.count(); })
      .def_property_readonly("start", [](const Entry& self) { return self.run.start.count(); })
      .def_property_readonly("end", [](const Entry& self) { return self.run.end.count(); });
  py::class_<Advice>(module, "Advice")
      .def_readonly("kind", &Advice::kind)
      .def_readonly("detail", &Advice::detail)
      .def_readonly("sites", &Advice::sites)
      .def_readonly("hazards", &Advice::hazards)
      .def_readonly("count", &Advice::count)
      .def_readonly("launches", &Advice::launches)
      .def_readonly("extrapolated", &Advice::extrapolated)
      .def_property_readonly("host_gain", [](const Advice& self) { return self.host_gain.count(); })
      .def_property_readonly("device_gain", [](const Advice& self) { return self.device_gain.count(); })
      .def_property_readonly("gain", [](const Advice& self) { return self.gain.count(); });
  py::class_<Journal>(module, "Journal")
      .def(py::init([](const py::bytes& path) {
        std::ifstream file(std::string(path), std::ios::binary);
        return read_journal(file);
      }))
      .def("kernels", kernels_of)
      .def("stalls", stalls_of)
      .def("sites", sites_of)
      .def("advise", advice_for);
}

}  // namespace foothill

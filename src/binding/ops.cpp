#include <pybind11/stl.h>

#include "binding/bindings.h"
#include "check/rules.h"
#include "ops/support.h"
#include "ops/table.h"

namespace py = pybind11;

namespace foothill {

void bind_ops(py::module_& module) {
  const auto has = [](Traits traits) { return [traits](const OpRow& self) { return self.has(traits); }; };
  py::class_<OpRow>(module, "Row")
      .def_property_readonly("name", &OpRow::name)
      .def_readonly("names", &OpRow::names)
      .def_readonly("hidden_writes", &OpRow::hidden_writes)
      .def_property_readonly("is_free", has(trait::kFree))
      .def_property_readonly("is_one_launch",
                             [](const OpRow& self) { return !self.has(trait::kFree | trait::kInParts); })
      .def_property_readonly("family", [](const OpRow& self) { return self.formula->family; })
      .def_property_readonly("overwrites", has(trait::kOverwrites))
      .def_property_readonly("is_foreign", has(trait::kForeign))
      .def_property_readonly("rules", [](const OpRow& self) {
        std::vector<std::string_view> ids;
        for (const Limit& limit : self.limits) {
          if (!limit.rule.empty()) ids.push_back(limit.rule);
        }
        return ids;
      });
  module.def("rows", rows, py::return_value_policy::reference);
  module.def(
      "find_row",
      [](std::string_view op) {
        const OpRow* row = find_row(op);
        return row != nullptr ? std::optional(row) : std::nullopt;
      },
      py::arg("op"), py::return_value_policy::reference);

  const auto named = [](DTypes Support::*set) {
    return [set](const Support& self) {
      std::vector<std::string_view> names;
      for (int number = 0; number < static_cast<int>(DType::other); ++number) {
        if (among(static_cast<DType>(number), self.*set)) names.push_back(name(static_cast<DType>(number)));
      }
      return names;
    };
  };
  py::class_<Support>(module, "Support")
      .def_property_readonly("refused", named(&Support::refused))
      .def_readonly("falls_back", &Support::falls_back);
  module.def("support_of", support_of);

  py::class_<Rule>(module, "Rule")
      .def_readonly("id", &Rule::id)
      .def_readonly("reason", &Rule::reason)
      .def_readonly("remedy", &Rule::remedy)
      .def_property_readonly("effect", [](const Rule& self) { return name(self.effect); });
  module.def("rules", [] { return std::vector(rules().begin(), rules().end()); });
}

}  // namespace foothill

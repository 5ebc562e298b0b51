#include "binding/call.h"

#include <pybind11/stl.h>

#include "binding/bindings.h"
#include "cost/host.h"
#include "cost/model.h"
#include "ops/table.h"
#include "timeline/residency.h"

namespace py = pybind11;

namespace foothill {

Call::Call(const std::string& name) {
  const OpRow* row = find_row(name);
  op_ = std::make_shared<Op>(Op{.name = name, .row = row != nullptr ? row : &kForeignRow});
  launch.op = op_.get();
}

int Call::position(const std::string& argument) {
  if (argument.empty()) return kResult;
  if (op_->arguments.empty() || op_->arguments.back() != argument) op_->arguments.push_back(argument);
  return static_cast<int>(op_->arguments.size()) - 1;
}

Operand& Call::add(const std::string& argument, bool written, std::string_view dtype,
                   const std::vector<std::int64_t>& shape, std::int64_t bytes) {
  Operand& operand = launch.operands.emplace_back();
  operand.position = position(argument);
  operand.use = !written ? Use::read : argument.empty() ? Use::write : Use::update;
  operand.dtype = dtype_named(dtype);
  operand.shape = Shape(shape);
  operand.footprint = {0, bytes};
  return operand;
}

void bind_call(py::module_& module) {
  py::class_<Call>(module, "Call")
      .def(py::init<const std::string&>())
      // A tensor lies in the block at `address`, as its `life`. At address 0 it is on the host.
      .def("add",
           [](Call& self, const std::string& argument, std::string_view dtype, const std::vector<std::int64_t>& shape,
              std::int64_t bytes, std::int64_t run, Address address, std::uint64_t life) {
             Operand& operand = self.add(argument, argument.empty(), dtype, shape, bytes);
             operand.place = address == 0 ? Place::pinned : Place::device;
             operand.footprint = {address, bytes};
             operand.run = run;
             operand.allocation = {.id = life, .start = address};
           })
      .def("set", &Call::set)
      .def("attend",
           [](Call& self, double sequences, double heads, double queries, double visible_keys, double size) {
             const double all = sequences * heads;
             const double pairs = all * queries * visible_keys;
             self.launch.measures.attention = {sequences, all, all, all * queries, pairs, pairs * size, pairs * size};
           })
      .def("multiply", [](Call& self, double rows, double depth,
                          double columns) { self.launch.measures.add_products(1, rows, depth, columns); })
      .def("exchange",
           [](Call& self, int ranks, int stride) { self.launch.traffic = {.ranks = ranks, .stride = stride}; });

  // As a run prices the launches of one device: the price, the cube's arithmetic, and the host's time.
  py::class_<Residency>(module, "Residency")
      .def(py::init<>())
      .def("price", [](Residency& self, const Call& call, const CostModel& costs) {
        Work work = work_of(call.launch);
        self.follow(call.launch, static_cast<double>(costs.chip().l2_bytes), work);
        const double host = host_seconds(costs.chip(), host_call_of(call.launch.op->name), call.launch);
        return std::tuple(costs.price(work), work.cube_flops, host);
      });
}

}  // namespace foothill

// The tile compiler, as foothill._tile_core.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "binding/tile/swimlane.h"
#include "tile/ir/print.h"
#include "tile/ir/rules.h"

namespace py = pybind11;

namespace foothill::tile {
namespace {

using Numbers = std::vector<Index>;
using Ids = std::vector<int>;
using Given = std::map<std::string, std::variant<Index, Numbers>>;

Dims dims_of(const Numbers& sizes) {
  if (std::ssize(sizes) > kMaxRank) throw std::invalid_argument(text("a tensor has at most ", kMaxRank, " axes"));
  Dims dims;
  for (const Index size : sizes) dims.push(size);
  return dims;
}

template <typename Value>
int add(std::vector<Value>& items, Value item) {
  items.push_back(std::move(item));
  return static_cast<int>(items.size()) - 1;
}

py::tuple describe(const Program& program, int id) {
  const Register& value = program.registers.at(id);
  return py::make_tuple(id, item_name(value.item), Numbers(value.shape.begin(), value.shape.end()), value.nz);
}

py::list emit(Program& program, int block, std::string_view op, Ids inputs, Ids scalars, const Given& given,
              double number, int variable, Ids blocks, Ids results, std::array<int, 3> origin, std::string_view item,
              const Numbers& shape, std::string title) {
  Options options;
  for (const auto& [option, value] : given)
    std::visit([&, name = option](const auto& each) { options.set(name, each); }, value);
  const Instruction& added =
      append(program, block,
             {&op_named(op), std::move(results), std::move(inputs), std::move(scalars), std::move(options), number,
              variable, std::move(blocks), origin[0], origin[1], static_cast<Author>(origin[2])},
             {item_named(item), dims_of(shape), std::move(title)});
  py::list made;
  for (const int id : added.results) made.append(describe(program, id));
  return made;
}

void bind_program(py::module_& module) {
  py::class_<CubeTile>(module, "CubeTile")
      .def(py::init<Index, Index, Index, Index, Index, Index, Index, bool>(), py::kw_only(), py::arg("m0"),
           py::arg("m1"), py::arg("k0"), py::arg("k1_left"), py::arg("k1_right"), py::arg("n0"), py::arg("n1"),
           py::arg("splits_k"));
  py::class_<Merge>(module, "Merge").def(py::init<std::string, Index, std::string, Index, Index, int>());
  py::class_<Program>(module, "Program")
      .def(py::init([](std::string title) { return Program{.name = std::move(title)}; }))
      .def_readwrite("keeps_going", &Program::keeps_going)
      .def("parameter",
           [](Program& self, std::string title, std::string_view item, const Numbers& shape, bool nz) {
             ++self.parameters;
             return describe(self, add(self.registers, {item_named(item), dims_of(shape), std::move(title), nz}));
           })
      .def("retype",
           [](Program& self, int id, int like) {
             Register& value = self.registers.at(id);
             const Register& model = self.registers.at(like);
             value = {model.item, model.shape, value.name, model.nz, value.line};
           })
      .def("rename", [](Program& self, int id, std::string title) { self.registers.at(id).name = std::move(title); })
      .def("expression",
           [](Program& self, std::string_view form, Index left, Index right) {
             return add(self.expressions, {form_named(form), left, right});
           })
      .def("variable", [](Program& self) { return self.variables++; })
      .def("block", [](Program& self) { return add(self.blocks, {}); })
      .def("line",
           [](Program& self, std::string file, int number) {
             return add(self.lines, {std::move(file), number});
           })
      .def("setting",
           [](Program& self, Numbers vector, std::optional<CubeTile> cube, int vector_line, int cube_line,
              std::string label, std::array<std::vector<Merge>, 3> merges, Index scope) {
             return add(self.settings, {std::move(vector),
                                        cube,
                                        vector_line,
                                        cube_line,
                                        std::move(label),
                                        {std::move(merges[0]), std::move(merges[1]), std::move(merges[2])},
                                        scope});
           })
      .def("emit", emit);
}

// File, line, tasks, their dependencies, and the line's share of the cores' busy time.
py::list lines(const Program& program, const Kernel::Replay& replay) {
  const Summary& found = replay.schedule.summary;
  std::array<double, 2> all{1e-9, 1e-9};
  for (const LineUse& use : replay.graph.lines) all = {all[0] + use.cycles[0], all[1] + use.cycles[1]};
  py::list result;
  for (std::size_t id = 0; id < program.lines.size(); ++id) {
    const LineUse& use = replay.graph.lines[id];
    if (use.tasks == 0) continue;
    result.append(py::make_tuple(program.lines[id].file, program.lines[id].number, use.tasks, use.dependencies,
                                 found.busy[0] * use.cycles[0] / all[0] + found.busy[1] * use.cycles[1] / all[1]));
  }
  return result;
}

std::set<std::string> unused_keys(const Program& program, const TaskGraph& graph) {
  std::set<std::string> keys;
  for (const TileSetting& setting : program.settings) {
    setting.merges.each([&](const Merge& merge) {
      if (merge.names_some() && !graph.used_keys.contains(merge.key)) keys.insert(merge.key);
    });
  }
  return keys;
}

py::dict summary(const Kernel& kernel, const Kernel::Replay& replay) {
  const Summary& found = replay.schedule.summary;
  const Chip& chip = kernel.chip();
  const double seconds = replay.startup + found.seconds;
  const double room = std::max(seconds, 1e-12);
  py::list cores;
  for (int core = 0; core < std::ssize(replay.schedule.cores); ++core) {
    const CoreUse& use = replay.schedule.cores[core];
    cores.append(
        py::make_tuple(core_name(core, chip), use.tasks, use.busy, use.waiting_for_tasks, use.waiting_for_dispatch));
  }
  py::dict result;
  result["predicted_seconds"] = seconds;
  result["startup_seconds"] = replay.startup;
  result["critical_path_seconds"] = found.critical_path;
  result["work_seconds"] = found.work;
  result["memory_seconds"] = found.memory;
  result["limit"] = found.limit(replay.startup);
  result["cube_use"] = found.busy[0] / chip.cube_cores / room;
  result["vector_use"] = found.busy[1] / chip.vector_cores / room;
  result["tasks"] = found.tasks;
  result["subgraphs"] = replay.graph.pieces;
  result["simulated_tasks"] = found.simulated_tasks;
  result["dependencies"] = found.edges;
  result["device_tasks"] = found.device_tasks;
  result["schedulers"] = found.schedulers;
  result["unused_keys"] = unused_keys(kernel.program(), replay.graph);
  result["lines"] = lines(kernel.program(), replay);
  result["cores"] = cores;
  return result;
}

// Core, start, length, name and predecessors of the first tasks.
py::list tasks(const Kernel& kernel, const Kernel::Replay& replay, std::size_t most) {
  py::list result;
  for (TaskId id = 0; id < std::min(most, replay.graph.tasks.size()); ++id) {
    const Placement& placement = replay.schedule.placements[id];
    const Leaf& leaf = replay.graph.leaves[replay.graph.tasks[id].leaf];
    const std::string& label = kernel.program().settings[leaf.first->setting].label;
    const auto before = replay.graph.predecessors_of(id);
    result.append(py::make_tuple(placement.core, replay.startup + placement.start, placement.end - placement.start,
                                 label.empty() ? leaf_name(leaf, kernel.program()) : label,
                                 Numbers(before.begin(), before.end())));
  }
  return result;
}

py::tuple take_news(Kernel& kernel) {
  const Kernel::News news = kernel.take_news();
  py::list warnings;
  for (const Warning& warning : news.warnings) {
    const Line& line = kernel.program().lines.at(warning.line);
    warnings.append(py::make_tuple(warning.kind, line.file, line.number, warning.message));
  }
  return py::make_tuple(warnings, news.rescheduled);
}

void bind_kernel(py::module_& module) {
  using Shared = std::shared_ptr<Kernel>;
  using Setting = std::optional<std::vector<Merge>>;
  py::class_<Kernel::Replay>(module, "Replay");  // NOLINT(bugprone-unused-raii)
  py::class_<Kernel, Shared>(module, "Kernel")
      .def(py::init([](const Program& program, const CostModel& costs, bool values, bool affinity, bool fairness,
                       int most_schedulers, bool same_cluster, int early, int stitched_roots, Index workspace_bytes,
                       int parallelism) {
             const RuntimeOptions options{
                 affinity,       fairness,        most_schedulers, same_cluster, static_cast<EarlyLaunch>(early),
                 stitched_roots, workspace_bytes, parallelism};
             return std::make_shared<Kernel>(program, options, costs, values);
           }),
           py::arg("program"), py::arg("costs"), py::arg("values"), py::kw_only(), py::arg("affinity"),
           py::arg("fairness"), py::arg("most_schedulers"), py::arg("same_cluster"), py::arg("early"),
           py::arg("stitched_roots"), py::arg("workspace_bytes"), py::arg("parallelism"))
      .def("capsule",
           [](const Shared& self) {
             return py::capsule(new Shared(self), [](void* held) { delete static_cast<Shared*>(held); });
           })
      .def("text", [](const Kernel& self) { return print(self.program()); })
      .def("launches", &Kernel::launches)
      .def("simulations", &Kernel::simulations)
      .def("take_news", take_news)
      .def("replay", &Kernel::replay)
      .def(
          "seconds_with",
          [](const Kernel& self, Setting vector, Setting l1_reuse, Setting cube, std::optional<int> roots) {
            return self.seconds_with({std::move(vector), std::move(l1_reuse), std::move(cube), roots});
          },
          py::arg("vec_nbuffer_setting") = py::none(), py::arg("cube_l1_reuse_setting") = py::none(),
          py::arg("cube_nbuffer_setting") = py::none(), py::arg("stitch_function_max_num") = py::none())
      .def("summary", summary)
      .def("tasks", tasks)
      .def("swimlane", swimlane);
}

// In Python its arguments are the code, the file, the line and the message.
void bind_mistake(py::module_& module) {
  static const py::handle type = py::exception<Mistake>(module, "Mistake").release();
  py::register_exception_translator([](std::exception_ptr thrown) {  // NOLINT(performance-unnecessary-value-param)
    try {
      if (thrown) std::rethrow_exception(thrown);
    } catch (const Mistake& mistake) {
      py::set_error(type, py::make_tuple(mistake.code, mistake.line.file, mistake.line.number, mistake.what()));
    }
  });
}

}  // namespace
}  // namespace foothill::tile

PYBIND11_MODULE(_tile_core, module) {
  py::module_::import("foothill._core");  // for CostModel
  foothill::tile::bind_mistake(module);
  foothill::tile::bind_program(module);
  foothill::tile::bind_kernel(module);
}

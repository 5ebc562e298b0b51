#include "tile/kernel.h"

#include <algorithm>
#include <utility>

#include "tile/ir/rules.h"
#include "tile/passes/passes.h"
#include "tile/schedule/follower.h"

namespace foothill::tile {
namespace {

constexpr std::size_t kMostRemembered = 1 << 22;
constexpr std::size_t kEntryOverhead = 64;

}  // namespace

bool Kernel::Earlier::operator()(const Course& a, const Course& b) const {
  for (std::size_t at = 0; at < a.shapes.size(); ++at) {
    if (a.shapes[at] != b.shapes[at]) return a.shapes[at].values < b.shapes[at].values;
  }
  return a.loads < b.loads;
}

Kernel::Kernel(Program source, RuntimeOptions options, CostModel costs, bool values)
    : program_(std::move(source)), options_(options), costs_(std::move(costs)) {
  if (!values) lower(control_.emplace(program_), Wanted::control, *chip().generation);
  lower(program_, Wanted::values, *chip().generation);
  add_warnings(program_.warnings);
}

void Kernel::check(std::span<const Argument> arguments) const {
  if (std::ssize(arguments) != program_.parameters) {
    throw std::invalid_argument(
        text(program_.name, " takes ", program_.parameters, " tensors, not ", arguments.size()));
  }
  for (int id = 0; id < program_.parameters; ++id) {
    const Register& parameter = program_.registers[id];
    const Dims& shape = arguments[id].shape;
    if (!std::equal(shape.begin(), shape.end(), parameter.shape.begin(), parameter.shape.end(), agree)) {
      throw std::invalid_argument(text(title(parameter), " was compiled for ", parameter.shape, ", not ", shape));
    }
  }
}

Kernel::Prediction Kernel::launch(std::span<const Argument> arguments, Threads threads, Occasion occasion,
                                  bool lists_touches) {
  check(arguments);
  Outcome outcome = interpret(control_ ? *control_ : program_, arguments, threads, lists_touches);
  Course course{{}, std::move(outcome.loads)};
  course.shapes.reserve(arguments.size());
  for (const Argument& argument : arguments) course.shapes.push_back(argument.shape);

  const std::lock_guard lock(mutex_);
  if (!control_) add_warnings(outcome.warnings);
  const Common& common = common_to(course, lists_touches);
  Prediction prediction{common.summary, startup_seconds(options_, chip(), occasion), std::move(outcome.by_indices)};
  prediction.traces = std::move(outcome.traces);
  if (lists_touches && common.touches)
    prediction.touches.insert(prediction.touches.end(), common.touches->begin(), common.touches->end());
  news_.rescheduled |=
      launches_++ == 0 || course.shapes != latest_.course.shapes || course.loads != latest_.course.loads;
  latest_ = {std::move(course), prediction.startup, prediction.seconds()};
  if (latest_.seconds > slowest_.seconds) slowest_ = latest_;
  return prediction;
}

const Kernel::Common& Kernel::common_to(const Course& course, bool with_touches) {
  const auto known = courses_.find(course);
  if (known != courses_.end() && (known->second.touches || !with_touches)) return known->second;
  Claims claims;
  const TaskGraph graph = build_task_graph(program_, course, options_, chip(), with_touches ? &claims : nullptr);
  const Summary summary = simulate(graph, options_, costs_).summary;
  ++simulations_;
  if (summary.simulated_tasks < summary.tasks) {
    add_warnings({{"", 0,
                   text("the schedule is extrapolated: the first ", summary.simulated_tasks, " of ", summary.tasks,
                        " tasks were simulated, as the limits are ", kMostTasks, " tasks and ", kMostEdges,
                        " dependencies. All values are computed.")}});
  }
  if (remembered_ > kMostRemembered) {
    courses_.clear();
    remembered_ = 0;
  }
  remembered_ += course.loads.size() + kEntryOverhead;
  Common& common = courses_[course] = {summary};
  if (!with_touches) return common;
  std::vector<Touch>& touches = common.touches.emplace(claims.by_boxes.list());
  if (control_) std::ranges::copy(claims.by_indices.list(), std::back_inserter(touches));
  for (const Touch& touch : touches) remembered_ += touch.offsets->size();
  return common;
}

void Kernel::add_warnings(const std::vector<Warning>& warnings) {
  for (const Warning& warning : warnings) {
    const std::size_t before = told_.size();
    add_warning(told_, warning.kind, warning.line, warning.message);
    if (told_.size() > before) news_.warnings.push_back(warning);
  }
}

Index Kernel::launches() const {
  const std::lock_guard lock(mutex_);
  return launches_;
}

Index Kernel::simulations() const {
  const std::lock_guard lock(mutex_);
  return simulations_;
}

bool Kernel::has_news() const {
  const std::lock_guard lock(mutex_);
  return news_.rescheduled || !news_.warnings.empty();
}

Kernel::News Kernel::take_news() {
  const std::lock_guard lock(mutex_);
  return std::exchange(news_, {});
}

Kernel::Known Kernel::known(bool slowest) const {
  const std::lock_guard lock(mutex_);
  if (launches_ == 0) throw std::logic_error(program_.name + " has not been launched");
  return slowest ? slowest_ : latest_;
}

Kernel::Replay Kernel::replay(bool slowest) const {
  const Known launch = known(slowest);
  Replay replay{build_task_graph(program_, launch.course, options_, chip()), {}, launch.startup};
  replay.schedule = simulate(replay.graph, options_, costs_);
  return replay;
}

double Kernel::seconds_with(const Change& change) const {
  Program program = program_;
  for (TileSetting& setting : program.settings) {
    setting.merges = {change.vector.value_or(setting.merges.vector), change.l1_reuse.value_or(setting.merges.l1_reuse),
                      change.cube.value_or(setting.merges.cube)};
  }
  RuntimeOptions options = options_;
  options.stitched_roots = change.stitched_roots.value_or(options.stitched_roots);
  const Known launch = known(true);
  return launch.startup +
         simulate(build_task_graph(program, launch.course, options, chip()), options, costs_).summary.seconds;
}

}  // namespace foothill::tile

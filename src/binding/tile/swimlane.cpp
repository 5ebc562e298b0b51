#include "binding/tile/swimlane.h"

#include <cmath>

#include "machine/json.h"
#include "tile/ir/mistake.h"
#include "tile/ir/ops.h"

namespace foothill::tile {
namespace {

constexpr int kFormat = 1;

class Writer {
 public:
  Writer(const Kernel& kernel, const Kernel::Replay& replay)
      : program_(kernel.program()),
        chip_(kernel.chip()),
        graph_(replay.graph),
        schedule_(replay.schedule),
        startup_(replay.startup),
        drawn_(static_cast<TaskId>(std::min(graph_.tasks.size(), kMostDrawnTasks))) {}

  std::string write(bool phases) {
    json_.object([&] {
      json_.key("format").value(kFormat);
      json_.key("otherData").object([&] {
        json_.key("kernel").value(program_.name);
        json_.key("times").value("predicted");
        json_.key("tasks").value(schedule_.summary.tasks);
        json_.key("drawn_tasks").value(drawn_);
      });
      json_.key("traceEvents").array([&] {
        name("process_name", 0, "Machine View");
        for (int core = 0; core < std::ssize(schedule_.cores); ++core)
          name("thread_name", core, core_name(core, chip_));
        for (TaskId id = 0, device_task = 0; id < drawn_; ++id) {
          if (id == graph_.device_tasks[device_task].end) ++device_task;
          task(id, device_task);
          arrow(id);
        }
        counters();
        if (phases) cpus();
      });
    });
    return json_.take();
  }

 private:
  // Perfetto rounds a start and a length apart, to nanoseconds, and drops a span that then overlaps the last.
  double microseconds(double seconds) const { return std::round((startup_ + seconds) * 1e9) / 1e3; }

  template <typename Fill>
  void event(std::string_view phase, std::string_view title, int lane, Fill fill) {
    json_.object([&] {
      json_.key("name").value(title);
      json_.key("ph").value(phase);
      json_.key("pid").value(0);
      json_.key("tid").value(lane);
      fill();
    });
  }

  void name(std::string_view what, int lane, std::string_view title) {
    event("M", what, lane, [&] { json_.key("args").object([&] { json_.key("name").value(title); }); });
  }

  void span(double start, double end) {
    json_.key("ts").value(microseconds(start));
    json_.key("dur").value(std::round((microseconds(end) - microseconds(start)) * 1e3) / 1e3);
  }

  std::string operands(const std::vector<int>& ids) const {
    std::string listed;
    for (const int id : ids) {
      const Register& operand = program_.registers[id];
      listed +=
          text(listed.empty() ? "" : ", ", operand.name, operand.name.empty() ? "" : " ", operand.item, operand.shape);
    }
    return listed;
  }

  void task(TaskId id, TaskId device_task) {
    const Leaf& leaf = graph_.leaves[graph_.tasks[id].leaf];
    if (id == leaf.first_task) {
      title_ = leaf_name(leaf, program_);
      inputs_ = operands(leaf.first->inputs);
      outputs_ = operands(leaf.last->results.empty() ? std::vector{leaf.last->inputs[0]} : leaf.last->results);
      if (id == 0 || (&leaf - 1)->root != leaf.root ||
          (device_task > 0 && id == graph_.device_tasks[device_task - 1].end))
        root_start_ = id;
    }
    const Placement& placement = schedule_.placements[id];
    const std::string& label = program_.settings[leaf.first->setting].label;
    const std::string number =
        std::to_string(device_task) + '-' + std::to_string(leaf.root) + '-' + std::to_string(id - root_start_);
    event("X", number + ' ' + title_ + " (" + label + ')', placement.core, [&] {
      json_.key("cat").value("event");
      json_.key("id").value(id);
      span(placement.start, placement.end);
      json_.key("args").object([&] {
        json_.key("event-hint").value("Task:[" + number + "], " + place(program_, leaf.first->line));
        json_.key("ioperand-hint").value(inputs_);
        json_.key("ooperand-hint").value(outputs_);
        json_.key("execution-hint").value(std::to_string(std::lround(graph_.tasks[id].cycles)) + " predicted cycles");
        json_.key("color").value(label);
        json_.key("taskId").value(id);
        json_.key("seqNo").value(device_task);
      });
    });
  }

  // From the predecessor that ends last.
  void arrow(TaskId id) {
    const auto before = graph_.predecessors_of(id);
    if (before.empty()) return;
    const auto& placements = schedule_.placements;
    const Placement& last = placements[*std::max_element(
        before.begin(), before.end(), [&](TaskId a, TaskId b) { return placements[a].end < placements[b].end; })];
    for (const bool starts : {true, false}) {
      event(starts ? "s" : "f", "machine-view-last-dep", starts ? last.core : placements[id].core, [&] {
        json_.key("cat").value("machine-view-last-dep");
        json_.key("id").value(id);
        // A viewer ties an arrow to the slice that is open at that time.
        json_.key("ts").value(starts ? microseconds(last.end) - 1e-3 : microseconds(placements[id].start));
        if (!starts) json_.key("bp").value("e");
      });
    }
  }

  void counters() {
    constexpr std::size_t kMostSamples = 5000;
    constexpr std::array kNames{"ReadyCount_AIC", "ReadyCount_AIV", "ReadyCount_Total"};
    std::vector<std::tuple<double, int, int>> changes;
    for (TaskId id = 0; id < drawn_; ++id) {
      changes.emplace_back(schedule_.placements[id].ready, static_cast<int>(graph_.core_of(id)), 1);
      changes.emplace_back(schedule_.placements[id].start, static_cast<int>(graph_.core_of(id)), -1);
    }
    std::sort(changes.begin(), changes.end());
    const std::size_t stride = changes.size() / kMostSamples + 1;
    std::array<int, 3> counts{};
    for (std::size_t at = 0; at < changes.size(); ++at) {
      const auto [time, type, change] = changes[at];
      counts[type] += change;
      counts[2] += change;
      if (at + 1 < changes.size() && (at % stride != 0 || std::get<0>(changes[at + 1]) == time)) continue;
      const double stamp = microseconds(time);
      for (std::size_t which = 0; which < kNames.size(); ++which) {
        event("C", kNames[which], 0, [&] {
          json_.key("ts").value(stamp);
          json_.key("args").object([&] { json_.key("size").value(counts[which]); });
        });
      }
    }
  }

  void phase(std::string_view title, int lane, double start, double end) {
    event("X", title, lane, [&] {
      json_.key("cat").value("aicpu");
      span(start, end);
    });
  }

  void cpus() {
    constexpr std::array kStarting{"ALLOC_THREAD_ID", "INIT", "CORE_HAND_SHAKE"};
    const int control = static_cast<int>(schedule_.cores.size());
    name("thread_name", control, "AICPU-CTRL");
    for (std::size_t at = 0; at < std::min(schedule_.stitched.size(), kMostDrawnTasks); ++at) {
      phase("DEV_TASK_BUILD", control, at > 0 ? schedule_.stitched[at - 1] : 0, schedule_.stitched[at]);
    }
    for (int lane = control + 1; lane <= control + schedule_.summary.schedulers; ++lane) {
      name("thread_name", lane, "AICPU-SCHED_" + std::to_string(lane - control - 1));
      // Only their sum is predicted.
      for (int at = 0; at < 3; ++at) phase(kStarting[at], lane, startup_ * (at - 3) / 3, startup_ * (at - 2) / 3);
      if (!schedule_.stitched.empty()) phase("DEV_TASK_RCV", lane, 0, schedule_.stitched[0]);
    }
  }

  const Program& program_;
  const Chip& chip_;
  const TaskGraph& graph_;
  const Schedule& schedule_;
  double startup_;
  TaskId drawn_;
  Json json_;
  // Of the leaf at hand.
  std::string title_;
  std::string inputs_;
  std::string outputs_;
  TaskId root_start_ = 0;
};

}  // namespace

std::string core_name(int core, const Chip& chip) {
  return core < chip.cube_cores ? "AIC_" + std::to_string(core) : "AIV_" + std::to_string(core - chip.cube_cores);
}

std::string leaf_name(const Leaf& leaf, const Program& program) {
  std::string title(leaf.first->op->name);
  if (leaf.last != leaf.first) title.append("..").append(leaf.last->op->name);
  return title + '@' + std::to_string(program.lines[leaf.first->line].number);
}

std::string swimlane(const Kernel& kernel, const Kernel::Replay& replay, bool phases) {
  return Writer(kernel, replay).write(phases);
}

}  // namespace foothill::tile

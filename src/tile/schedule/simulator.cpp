#include "tile/schedule/simulator.h"

#include <deque>
#include <limits>
#include <numeric>

#include "ops/table.h"

namespace foothill::tile {
namespace {

constexpr int kMostSchedulers = 3;
constexpr int kCubesPerScheduler = 8;
constexpr double kNever = std::numeric_limits<double>::infinity();

int usable_cpus(const RuntimeOptions& options, const Chip& chip) {
  return std::min(chip.generation->tile_costs.cpus, options.most_schedulers + 1);
}

int scheduler_count(const RuntimeOptions& options, const Chip& chip) {
  const auto wanted = static_cast<int>(ceil_div(chip.cube_cores, kCubesPerScheduler));
  return std::max(1, std::min({usable_cpus(options, chip) - 1, wanted, kMostSchedulers}));
}

// By Core. No profile has the kernel itself, so the ratios are those of a matmul and of an addition of its size.
std::array<std::optional<double>, 2> corrections(const TaskGraph& graph, const CostModel& costs) {
  static const OpRow& add = row_of("aten::add");
  const double elements = graph.distinct_bytes / 3 / item_bytes(graph.item);
  return {graph.product.rows > 0 ? costs.correction(matmul_work(graph.product, graph.product_item)) : std::nullopt,
          costs.correction(work_of(add, elements, graph.distinct_bytes, graph.item))};
}

// One running task, and one pending.
struct Slots {
  std::array<TaskId, 2> tasks{};
  int count = 0;
  double first_end = kNever;
  double last_end = 0;
};

// A scheduler's cores of one type.
struct Share {
  int first = 0;
  int count = 0;
  int idle = 0;
  int free_slots = 0;
  int turn = 0;  // where the round of pending slots goes on
};

struct Scheduler {
  double clock = 0;
  double wake = 0;  // it has nothing to do before
  std::array<Share, 2> shares;
};

class Simulator {
 public:
  Simulator(const TaskGraph& graph, const RuntimeOptions& options, const CostModel& costs)
      : graph_(graph),
        options_(options),
        costs_(costs.chip().generation->tile_costs),
        cycle_(1 / costs.chip().clock_hz),
        step_(cycle_ * (options.same_cluster ? 1 : costs_.cross_cluster_factor)),
        core_counts_{costs.chip().cube_cores, costs.chip().vector_cores},
        schedulers_(scheduler_count(options, costs.chip())),
        slots_(core_counts_[0] + core_counts_[1]) {
    result_.placements.resize(graph.tasks.size());
    result_.cores.resize(slots_.size());
    const auto [cube, vector] = corrections(graph, costs);
    task_cycle_ = {cycle_ * cube.value_or(1), cycle_ * vector.value_or(1)};
    const std::optional<double> chief = graph.cube_flops > 0 ? cube : vector;
    result_.summary.is_calibrated = chief.has_value();
    const Work all_cores{.elements = graph.distinct_bytes, .memory_bytes = graph.distinct_bytes};
    result_.summary.memory = costs.price(all_cores).memory * chief.value_or(1);
    seconds_per_byte_ = result_.summary.memory / std::max(1.0, graph.argument_bytes);
    const int count = static_cast<int>(schedulers_.size());
    for (int type = 0, first = 0; type < 2; ++type) {
      for (int at = 0; at < count; ++at) {
        const int own = core_counts_[type] / count + (at < core_counts_[type] % count ? 1 : 0);
        schedulers_[at].shares[type] = {first, own, own, 2 * own};
        first += own;
      }
    }
    idle_ = core_counts_;
    find_successors();
  }

  Schedule run() {
    double control = 0;
    double now = 0;
    TaskId first = 0;
    for (const DeviceTask& device_task : graph_.device_tasks) {
      // The control CPU builds the next one meanwhile.
      control += (costs_.stitch_cycles + device_task.roots * (costs_.root_cycles + costs_.submit_cycles)) * cycle_;
      result_.stitched.push_back(control);
      now = play(first, device_task.end, std::max(now, control));
      result_.summary.critical_path += critical_path(first, device_task.end);
      first = device_task.end;
    }
    summarise(now);
    return std::move(result_);
  }

 private:
  int type_of(TaskId task) const { return static_cast<int>(graph_.core_of(task)); }

  void find_successors() {
    successors_start_.assign(graph_.tasks.size() + 2, 0);
    for (const TaskId task : graph_.predecessors) ++successors_start_[task + 2];
    std::partial_sum(successors_start_.begin(), successors_start_.end(), successors_start_.begin());
    successors_.resize(graph_.predecessors.size());
    waiting_.resize(graph_.tasks.size());
    for (TaskId task = 0; task < graph_.tasks.size(); ++task) {
      waiting_[task] = static_cast<std::uint32_t>(graph_.predecessors_of(task).size());
      for (const TaskId before : graph_.predecessors_of(task)) successors_[successors_start_[before + 1]++] = task;
    }
  }

  double critical_path(TaskId first, TaskId end) {
    finish_.resize(end - first);
    double longest = 0;
    for (TaskId task = first; task < end; ++task) {
      double start = 0;
      for (const TaskId before : graph_.predecessors_of(task)) start = std::max(start, finish_[before - first]);
      longest =
          std::max(longest, finish_[task - first] = start + graph_.tasks[task].cycles * task_cycle_[type_of(task)]);
    }
    return longest;
  }

  // One device task. Returns when it is over.
  double play(TaskId first, TaskId end, double start) {
    unfinished_ = end - first;
    now_ = start;
    const double pace = costs_.release_cycles * step_ / static_cast<double>(schedulers_.size());
    for (const auto& [turn, task] : graph_.starters(first, end)) {
      result_.placements[task].ready = start + turn * pace;
      queues_[type_of(task)].push_back(task);
    }
    for (Scheduler& scheduler : schedulers_) {
      scheduler.clock = scheduler.wake = start;
      for (const int type : {0, 1}) dispatch(scheduler, type, false);
    }
    double over = start;
    while (unfinished_ > 0) {
      Scheduler& scheduler = *std::ranges::min_element(
          schedulers_, {}, [](const Scheduler& each) { return std::pair(each.wake, each.clock); });
      scheduler.clock = std::max(scheduler.clock, scheduler.wake);
      const double before = now_ = scheduler.clock;
      next_end_ = kNever;
      for (const int type : {0, 1}) serve(scheduler, type);
      scheduler.wake = scheduler.clock > before ? scheduler.clock : next_end_;
      over = std::max(over, scheduler.clock);
    }
    return over;
  }

  void serve(Scheduler& scheduler, int type) {
    poll(scheduler, type);
    if (!options_.affinity) dispatch(scheduler, type, false);
    for (const TaskId task : finished_) resolve(scheduler, task);
    // Otherwise the idle schedulers come first, as they take each task as soon as it is queued.
    if (options_.affinity) dispatch(scheduler, type, true);
  }

  void poll(Scheduler& scheduler, int type) {
    Share& share = scheduler.shares[type];
    finished_.clear();
    if (share.idle == share.count) return;
    for (Slots& core : std::span(slots_).subspan(share.first, share.count)) {
      while (core.first_end <= scheduler.clock) {
        finished_.push_back(core.tasks[0]);
        core.tasks[0] = core.tasks[1];
        core.first_end = --core.count > 0 ? core.last_end : kNever;
        ++share.free_slots;
        if (core.count == 0) ++share.idle, ++idle_[type];
        --unfinished_;
        scheduler.clock += costs_.completion_cycles * step_;
      }
      next_end_ = std::min(next_end_, core.first_end);
    }
  }

  void resolve(Scheduler& scheduler, TaskId task) {
    for (std::uint32_t edge = successors_start_[task]; edge < successors_start_[task + 1]; ++edge) {
      const TaskId next = successors_[edge];
      scheduler.clock += costs_.edge_cycles * step_;
      double& ready = result_.placements[next].ready;
      ready = std::max(ready, scheduler.clock);
      if (--waiting_[next] > 0) continue;
      const int type = type_of(next);
      if (options_.affinity && scheduler.shares[type].free_slots > 0) {
        send(scheduler, type, next);
        continue;
      }
      queues_[type].push_back(next);
      for (Scheduler& other : schedulers_) other.wake = std::min(other.wake, std::max(other.clock, ready));
    }
  }

  void dispatch(Scheduler& scheduler, int type, bool newest_first) {
    std::deque<TaskId>& queue = queues_[type];
    const Share& share = scheduler.shares[type];
    if (queue.empty() || share.free_slots == 0) return;
    const bool fair = options_.fairness && schedulers_.size() > 1;
    const bool idle_only = unfinished_ <= core_counts_[type] || (fair && idle_[type] > share.idle);
    const Index count = std::min<Index>(idle_only ? share.idle : share.free_slots, std::ssize(queue));
    if (fair && count > 0) scheduler.clock += costs_.fairness_cycles * step_;
    for (Index sent = 0; sent < count; ++sent) {
      if (const double ready = result_.placements[queue.front()].ready; !newest_first && ready > scheduler.clock) {
        next_end_ = std::min(next_end_, ready);
        break;
      }
      send(scheduler, type, newest_first ? queue.back() : queue.front());
      newest_first ? queue.pop_back() : queue.pop_front();
    }
  }

  // To an idle core, or else to a pending slot. The scheduler must have one.
  void send(Scheduler& scheduler, int type, TaskId task) {
    Share& share = scheduler.shares[type];
    const int wanted = share.idle > 0 ? 0 : 1;
    int at = wanted == 0 ? 0 : share.turn;
    while (slots_[share.first + at].count != wanted) at = at + 1 < share.count ? at + 1 : 0;
    if (wanted == 0) --share.idle, --idle_[type];
    if (wanted == 1) share.turn = at + 1 < share.count ? at + 1 : 0;
    --share.free_slots;

    Slots& core = slots_[share.first + at];
    Placement& placement = result_.placements[task];
    scheduler.clock = std::max(scheduler.clock, placement.ready) + costs_.dispatch_cycles * step_;
    // All cores share the memory's bandwidth, in the order in which they ask.
    memory_free_ = std::max(memory_free_, now_) + graph_.tasks[task].argument_bytes * seconds_per_byte_;
    placement.core = share.first + at;
    placement.start = std::max(scheduler.clock + costs_.arrival_cycles * cycle_, core.last_end);
    placement.end = std::max(placement.start + graph_.tasks[task].cycles * task_cycle_[type_of(task)], memory_free_);
    note_use(task, core.last_end);
    core.tasks[core.count++] = task;
    core.last_end = placement.end;
    if (core.count == 1) core.first_end = placement.end;
  }

  void note_use(TaskId task, double free_since) {
    const Placement& placement = result_.placements[task];
    double inputs = 0;
    for (const TaskId before : graph_.predecessors_of(task)) inputs = std::max(inputs, result_.placements[before].end);
    CoreUse& use = result_.cores[placement.core];
    ++use.tasks;
    use.busy += placement.end - placement.start;
    use.waiting_for_tasks += std::max(0.0, inputs - free_since);
    use.waiting_for_dispatch += placement.start - std::max(inputs, free_since);
  }

  void summarise(double seconds) {
    std::array<double, 2> cycles{};
    for (TaskId task = 0; task < graph_.tasks.size(); ++task) cycles[type_of(task)] += graph_.tasks[task].cycles;
    Summary& summary = result_.summary;
    summary.tasks = graph_.all_tasks;
    summary.simulated_tasks = std::ssize(graph_.tasks);
    const double scale = graph_.scale;
    summary.seconds = seconds * scale;
    summary.memory *= scale;
    summary.work =
        std::max(cycles[0] * task_cycle_[0] / core_counts_[0], cycles[1] * task_cycle_[1] / core_counts_[1]) * scale;
    for (int core = 0; core < std::ssize(slots_); ++core)
      summary.busy[core < core_counts_[0] ? 0 : 1] += result_.cores[core].busy * scale;
    summary.cube_flops = graph_.cube_flops;
    summary.vector_ops = graph_.vector_ops;
    summary.edges = std::ssize(graph_.predecessors);
    summary.device_tasks = std::ssize(graph_.device_tasks);
    summary.schedulers = static_cast<int>(schedulers_.size());
  }

  const TaskGraph& graph_;
  const RuntimeOptions& options_;
  const TileCosts& costs_;
  double cycle_;
  std::array<double, 2> task_cycle_{};  // by Core: a cycle of a task, as calibrated
  double step_;                         // a cycle of a scheduler's work
  double seconds_per_byte_ = 0;
  std::array<int, 2> core_counts_;
  std::vector<Scheduler> schedulers_;
  std::vector<Slots> slots_;
  std::array<int, 2> idle_{};
  std::array<std::deque<TaskId>, 2> queues_;
  std::vector<std::uint32_t> successors_start_;
  std::vector<TaskId> successors_;
  std::vector<std::uint32_t> waiting_;
  std::vector<TaskId> finished_;
  std::vector<double> finish_;
  Index unfinished_ = 0;
  double now_ = 0;  // when the round at hand began; a scheduler's own clock runs ahead of the others
  double next_end_ = kNever;
  double memory_free_ = 0;
  Schedule result_;
};

}  // namespace

std::string_view Summary::limit(double startup) const {
  const double compute = std::max(critical_path, work);
  if (seconds + startup > 2 * std::max(compute, memory)) return "dispatch";
  return memory > compute ? "memory" : "compute";
}

Schedule simulate(const TaskGraph& graph, const RuntimeOptions& options, const CostModel& costs) {
  return Simulator(graph, options, costs).run();
}

double startup_seconds(const RuntimeOptions& options, const Chip& chip, Occasion occasion) {
  // To find enough threads in one cluster, it starts spare ones if it can.
  const int schedulers = scheduler_count(options, chip);
  const bool spares = options.same_cluster && 2 * schedulers - 1 < usable_cpus(options, chip);
  const TileCosts& costs = chip.generation->tile_costs;
  const double starting =
      costs.cpu_start_seconds + costs.thread_start_seconds * (spares ? 2 * schedulers - 1 : schedulers);
  const bool early =
      options.early == EarlyLaunch::always || (options.early == EarlyLaunch::in_graphs && occasion.in_graph);
  return early ? std::max(0.0, starting - occasion.backlog) : costs.stream_wait_seconds + starting;
}

}  // namespace foothill::tile

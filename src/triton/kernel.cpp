#include "triton/kernel.h"

#include <cmath>

#include "triton/ir/functions.h"
#include "triton/passes/passes.h"
#include "triton/run/frame.h"

namespace foothill::triton {
namespace {

// Of all programs together, on the device. For less, waking other threads costs more than it saves.
constexpr double kCyclesWorthThreads = 200'000;
constexpr Index kTasksForAThread = 4;
// The time of a larger grid is scaled from that of its first programs.
constexpr Index kMostTimed = 1 << 16;

template <typename Item>
void append(std::vector<Item>& all, std::vector<Item>& more) {
  if (all.empty()) return all.swap(more);
  all.insert(all.end(), more.begin(), more.end());
}

// `later` ran the programs that follow.
void absorb(Log& log, Log& later) {
  for (Zone& zone : later.zones) {
    auto same = std::ranges::find(log.zones, zone.start, &Zone::start);
    if (same == log.zones.end()) {
      log.zones.push_back(std::move(zone));
      continue;
    }
    append(same->reads, zone.reads);
    append(same->writes, zone.writes);
    append(same->visits, zone.visits);
  }
  for (Fault& fault : later.faults) add_fault(log.faults, std::move(fault));
  log.undo.append(later.undo);
  append(log.assumed_lines, later.assumed_lines);
  log.moved_bytes += later.moved_bytes;
  log.cube_flops += later.cube_flops;
  log.vector_ops += later.vector_ops;
}

}  // namespace

Kernel::Kernel(Program source, Chip chip, bool doubles)
    : program_(std::move(source)),
      chip_(std::move(chip)),
      read_(program_.parameters.size()),
      written_(read_),
      steering_(read_) {
  each_instruction(program_.body, [](Instruction& each) {
    if (each.op == Op::function) each.function = &function_named(each.text);
  });
  simplify(program_);
  const std::vector<Form> forms = trace(program_);
  needs_ = fit_on_chip(program_, forms, chip_.generation->buffers, doubles);
  control_ = program_;
  keep_control(control_);
  for (Program* each : {&program_, &control_}) {
    split_prologue(*each);
    find_last_uses(*each);
  }

  each_instruction(program_.body, [&](const Instruction& each) {
    has_dot_ |= each.op == Op::dot;
    keeps_order_ |= each.op == Op::atomic || each.op == Op::print || each.is_fence;
    follows_values_ |= each.steers;
    for (const int origin : each.origins) {
      writes_anywhere_ |= origin == kNone && each.op != Op::load;
      if (origin == kNone) continue;
      if (each.op != Op::store) read_[origin] = true;
      if (each.op != Op::load) written_[origin] = true;
      if (each.steers) steering_[origin] = true;
    }
  });
}

Outcome Kernel::launch(const Request& request) const {
  const Program& program = request.has_values ? program_ : control_;
  const Index count = request.grid[0] * request.grid[1] * request.grid[2];
  if (count == 0) return {};
  std::vector<Pipes> programs(std::min(count, kMostTimed));
  const auto run = [&](Frame& frame, Index first, Index last) {
    for (Index number = first; number < last; ++number) {
      const Pipes pipes = frame.run(number);
      if (number < kMostTimed) programs[number] = pipes;
    }
  };
  Frame frame(program, request, written_, writes_anywhere_);
  run(frame, 0, 1);
  Log& log = frame.log;
  const bool is_large = programs[0].sum() * static_cast<double>(count) >= kCyclesWorthThreads;
  if (keeps_order_ || !is_large || request.threads.count <= 1) {
    run(frame, 1, count);
  } else {
    const Index tasks = std::min(count - 1, kTasksForAThread * request.threads.count);
    std::vector<Log> logs(tasks);
    for (Zone& zone : log.zones) {
      if (request.has_values) zone.take_digests();
    }
    request.threads.parallel(tasks, [&](Index task) {
      Frame own(program, request, written_, writes_anywhere_);
      own.is_alone = false;
      run(own, 1 + (count - 1) * task / tasks, 1 + (count - 1) * (task + 1) / tasks);
      logs[task] = std::move(own.log);
    });
    for (Log& later : logs) absorb(log, later);
  }

  Outcome outcome{time(programs, request), std::move(log.faults), std::move(log.assumed_lines), std::move(log.undo)};
  outcome.schedule.moved_bytes = log.moved_bytes;
  outcome.schedule.cube_flops = log.cube_flops;
  outcome.schedule.vector_ops = log.vector_ops;
  for (Zone& zone : log.zones) {
    if (!request.has_values && is_updated(zone)) outcome.updated.push_back(zone.parameter);
    if (count > 1 && !zone.visits.empty()) find_races(zone, program, request.grid, outcome.faults);
    if (!zone.reads.empty()) add_touches(std::move(zone.reads), false, outcome.touches);
    if (!zone.writes.empty()) add_touches(std::move(zone.writes), true, outcome.touches);
  }
  return outcome;
}

// Programs go to the cores in turn, and each waits for its first load.
Measures::OfSchedule Kernel::time(const std::vector<Pipes>& programs, const Request& request) const {
  const std::size_t cores = std::max(1, has_dot_ ? chip_.cube_cores : chip_.vector_cores);
  const double latency = chip_.generation->tile_costs.load_latency_cycles;
  const auto count = static_cast<double>(request.grid[0] * request.grid[1] * request.grid[2]);
  const double scale = count / static_cast<double>(programs.size());
  Pipes busiest;  // its `serial` is all of its time
  for (std::size_t core = 0; core < std::min(cores, programs.size()); ++core) {
    Pipes own;
    for (std::size_t at = core; at < programs.size(); at += cores) {
      own.serial += scale * (latency + programs[at].sum());
      own.scalar += scale * programs[at].scalar;
    }
    if (own.serial > busiest.serial) busiest = own;
  }
  const auto seconds = [&](double cycles) {
    return (has_dot_ ? chip_.cube_startup_seconds : chip_.vector_startup_seconds) + cycles / chip_.clock_hz;
  };
  const double waves = std::ceil(count / static_cast<double>(cores));
  return {.seconds = seconds(busiest.serial),
          .follows_values = follows_values_,
          .seconds_in_one_wave = seconds(busiest.serial - (waves - 1) * latency),
          .seconds_without_scalar_code = seconds(busiest.serial - busiest.scalar)};
}

}  // namespace foothill::triton

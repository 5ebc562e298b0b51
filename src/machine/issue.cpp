#include "machine/issue.h"

#include <algorithm>
#include <exception>
#include <set>
#include <utility>

namespace foothill {
namespace {

// The exchanges that they are or that they follow, each after those that it follows. Call it under the lock.
Holds exchanges_of(const Holds& holds) {
  Holds found;
  std::set<const Hold*> seen;
  std::vector<std::pair<std::shared_ptr<Hold>, bool>> pending;
  for (auto hold = holds.rbegin(); hold != holds.rend(); ++hold) pending.emplace_back(*hold, false);
  while (!pending.empty()) {
    const auto [hold, is_due] = std::move(pending.back());
    pending.pop_back();
    if (is_due) found.push_back(hold);
    if (is_due || hold->end || !seen.insert(hold.get()).second) continue;
    pending.emplace_back(hold, true);
    for (const auto& earlier : hold->after) pending.emplace_back(earlier, false);
  }
  return found;
}

std::optional<Holds> exchanges_unless_put_off(SharedMachine& machine, const Holds& holds) {
  const auto locked = machine.lock();
  return is_put_off(holds) ? std::nullopt : std::optional(exchanges_of(holds));
}

// It is over even if it throws, so that its error is raised once.
void complete(SharedMachine& machine, const std::shared_ptr<Hold>& hold, const std::function<void()>& first = {}) {
  const std::lock_guard alone(hold->running);
  if (const auto locked = machine.lock(); hold->end) return;
  const std::function<Time()> run = std::exchange(hold->run, {});
  std::exception_ptr failure;
  Time ready{};
  try {
    if (first) first();
    if (run) ready = run();
  } catch (...) {
    failure = std::current_exception();
  }
  machine->finish(hold, ready);
  if (failure) std::rethrow_exception(failure);
}

void run(SharedMachine& machine, const Graph::Kernel& kernel, Stream stream, Site replay_site, Interval dispatched) {
  Launch launch = kernel.launch;
  launch.stream = stream;
  launch.replay_site = replay_site;
  machine->prepare(kernel, replay_site);
  const PinnedHold hold(machine, launch);
  kernel.compute(launch);
  if (kernel.task && replay_site != kNoSite) add_access(launch, *kernel.task, Use::read);
  machine->run(launch, dispatched);
}

}  // namespace

bool settle(SharedMachine& machine, const Holds& holds) {
  const std::optional<Holds> exchanges = exchanges_unless_put_off(machine, holds);
  if (!exchanges) return false;
  for (const auto& hold : *exchanges) complete(machine, hold);
  return true;
}

bool have_come(SharedMachine& machine, const Holds& holds) {
  const std::optional<Holds> exchanges = exchanges_unless_put_off(machine, holds);
  return exchanges && std::ranges::all_of(*exchanges, [](const auto& hold) { return hold->has_come(); });
}

void resume(SharedMachine& machine) {
  std::exception_ptr failure;
  while (const std::shared_ptr<Hold> hold = machine->held.take()) {
    try {
      complete(machine, hold, [&] {
        settle(machine, hold->after);
        if (hold->awaited) settle(machine, hold->awaited->behind);
        machine->held.begin(*hold);
      });
    } catch (...) {
      if (!failure) failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

void enqueue(SharedMachine& machine, const std::shared_ptr<const Graph::Kernel>& kernel, Stream stream,
             Site replay_site, Interval dispatched) {
  if (machine.holds_work()) {
    Holds behind;
    {
      const auto locked = machine.lock();
      if (locked->held.puts_off(stream)) {
        locked->held.put_off(stream, kernel->launch.site)->run = [=, &machine] {
          return run(machine, *kernel, stream, replay_site, dispatched), Time{};
        };
        return;
      }
      behind = locked->held.behind(stream);
    }
    settle(machine, behind);
  }
  run(machine, *kernel, stream, replay_site, dispatched);
}

void replay(SharedMachine& machine, const Graph& graph, Stream stream, Site site) {
  if (machine->capture_of(stream) != nullptr) throw Refused("An NPU graph cannot be replayed during a capture.");
  Interval dispatched = machine->streams.dispatch_replay();
  const auto lane = [&](Stream captured) { return captured == graph.origin ? stream : machine->branch_for(captured); };
  std::vector<Mark> marks;
  for (const Graph::Step& step : graph.steps) {
    if (const auto* kernel = std::get_if<std::shared_ptr<Graph::Kernel>>(&step)) {
      enqueue(machine, *kernel, lane((*kernel)->launch.stream), site, dispatched);
      dispatched.start = dispatched.end;
    } else if (const auto* record = std::get_if<Graph::Record>(&step)) {
      const Stream own = lane(record->stream);
      marks.push_back(machine->record(own));
    } else if (const auto* wait = std::get_if<Graph::Wait>(&step)) {
      const Stream own = lane(wait->stream);
      machine->wait(own, marks[wait->record]);
    } else if (const auto* external = std::get_if<Graph::Signal>(&step)) {
      signal(machine, external->event, external->action, lane(external->stream), site);
    }
  }
}

void signal(SharedMachine& machine, const std::shared_ptr<ExternalEvent>& event, ExternalEvent::Action action,
            Stream stream, Site site) {
  {
    const auto locked = machine.lock();
    if (Capture* capture = locked->capture_of(stream)) return capture->add(Graph::Signal{stream, event, action});
    locked->held.signal(*event, action, stream, site);
  }
  if (action == ExternalEvent::Action::record) resume(machine);
}

PinnedHold::PinnedHold(SharedMachine& machine, const Launch& launch) : machine_(machine) {
  for (const Operand& operand : launch.operands) {
    if (operand.place != Place::pinned || !machine.checking()) continue;
    machine->pinned.hold(operand.footprint);
    held_.push_back(operand.footprint);
  }
}

PinnedHold::~PinnedHold() {
  for (const Footprint& footprint : held_) machine_->pinned.unhold(footprint);
}

}  // namespace foothill

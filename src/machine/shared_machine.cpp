#include "machine/shared_machine.h"

namespace foothill {

SharedMachine::Lock::Lock(SharedMachine& shared) : shared_(shared) { shared_.mutex_.lock(); }

SharedMachine::Lock::~Lock() {
  if (shared_.recorder_) shared_.recorder_->update(shared_.machine_);
  shared_.has_copies_in_flight_.store(shared_.machine_.pinned.in_flight(), std::memory_order_relaxed);
  std::vector<Notice> notices;
  notices.swap(shared_.machine_.outbox.notices);
  shared_.mutex_.unlock();
  for (const Notice& notice : notices) shared_.listener_(notice);
}

void SharedMachine::observe(bool sites, bool check) {
  lock()->streams.checking = check;
  checking_ = check;
  wants_sites_ = sites || check;
}

void SharedMachine::listen(Listener listener) {
  const Lock machine = lock();
  if (listener_) throw std::logic_error("the machine already has a listener");
  listener_ = std::move(listener);
  machine->outbox.open = true;
}

void SharedMachine::start_record(Recorder::Files files) {
  {
    const Lock machine = lock();
    recorder_.emplace(std::move(files));
  }
  stand_by([this](bool is_dying) {
    if (is_dying) return end_record();
    const Lock machine = lock();
    recorder_->tick(*machine);
  });
}

void SharedMachine::end_record() {
  const Lock machine = lock();
  if (recorder_) recorder_->end(*machine);
}

void SharedMachine::after_fork(bool child) {
  if (child) {
    machine_.pinned.abandon();
    recorder_.reset();
    has_copies_in_flight_ = false;
  }
  mutex_.unlock();
}

void replay(SharedMachine& machine, const Graph& graph, Stream stream, Site site) {
  if (machine->capture_of(stream) != nullptr) throw Refused("An NPU graph cannot be replayed during a capture.");
  Interval dispatched = machine->streams.dispatch();
  const auto lane = [&](Stream captured) { return captured == graph.origin ? stream : machine->branch_for(captured); };
  std::vector<Mark> marks;
  for (const Graph::Step& step : graph.steps) {
    if (const auto* kernel = std::get_if<Graph::Kernel>(&step)) {
      Launch launch = kernel->launch;
      launch.stream = lane(launch.stream);
      launch.replay_site = site;
      const PinnedHold hold(machine, launch);
      kernel->compute(launch);
      machine->run(launch, dispatched);
      dispatched.start = dispatched.end;
    } else if (const auto* record = std::get_if<Graph::Record>(&step)) {
      const Stream own = lane(record->stream);
      marks.push_back(machine->record(own));
    } else if (const auto* wait = std::get_if<Graph::Wait>(&step)) {
      const Stream own = lane(wait->stream);
      machine->wait(own, marks[wait->record]);
    }
  }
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

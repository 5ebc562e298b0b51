#include "machine/shared_machine.h"

namespace foothill {

SharedMachine::Lock::Lock(SharedMachine& shared) : shared_(shared) { shared_.mutex_.lock(); }

SharedMachine::Lock::~Lock() {
  if (shared_.recorder_) shared_.recorder_->update(shared_.machine_);
  shared_.has_copies_in_flight_.store(shared_.machine_.pinned.in_flight(), std::memory_order_relaxed);
  shared_.holds_work_.store(!shared_.machine_.held.empty(), std::memory_order_relaxed);
  shared_.has_unwritten_.store(!shared_.machine_.unwritten.empty(), std::memory_order_relaxed);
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

}  // namespace foothill

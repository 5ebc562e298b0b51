#pragma once

#include <atomic>
#include <functional>
#include <mutex>

#include "machine/recorder.h"
#include "machine/signals.h"

namespace foothill {

// A machine behind a lock: `shared->submit(launch)` holds it to the end of the statement.
//
// Nothing that takes the GIL or frees a tensor may run under that lock, and the arguments of such a
// statement do. Work them out beforehand.
class SharedMachine {
 public:
  using Listener = std::function<void(const Notice&)>;

  class Lock {
   public:
    explicit Lock(SharedMachine& shared);
    ~Lock();
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;

    Machine* operator->() const { return &shared_.machine_; }
    Machine& operator*() const { return shared_.machine_; }

   private:
    CriticalSection critical_;
    SharedMachine& shared_;
  };

  explicit SharedMachine(Settings settings) : machine_(std::move(settings)) {}

  Lock lock() { return Lock(*this); }
  Lock operator->() { return Lock(*this); }
  const Settings& settings() const { return machine_.settings; }

  // Whether launches should carry their call stacks, and be checked for races.
  bool wants_sites() const { return wants_sites_.load(std::memory_order_relaxed); }
  bool checking() const { return checking_.load(std::memory_order_relaxed); }
  // Without values there is nothing to follow it by, and weights are seldom loaded.
  bool follows_unwritten() const { return checking() && !settings().skips_values; }
  void observe(bool sites, bool check);

  // At most once. The listener runs without the lock, on the thread that caused the notice, and must not throw.
  void listen(Listener listener);

  // Without the lock, and so as of when it was last held.
  bool has_copies_in_flight() const { return has_copies_in_flight_.load(std::memory_order_relaxed); }
  bool holds_work() const { return holds_work_.load(std::memory_order_relaxed); }
  bool has_unwritten() const { return has_unwritten_.load(std::memory_order_relaxed); }

  // From now on the record is kept on disk, however the process ends. The child of a fork must ask anew.
  void start_record(Recorder::Files files);
  void end_record();

  // For pthread_atfork.
  void before_fork() { mutex_.lock(); }
  void after_fork(bool child);

 private:
  std::mutex mutex_;
  Machine machine_;
  Listener listener_;
  std::optional<Recorder> recorder_;
  std::atomic<bool> has_copies_in_flight_{false};
  std::atomic<bool> holds_work_{false};
  std::atomic<bool> has_unwritten_{false};
  std::atomic<bool> wants_sites_{false};
  std::atomic<bool> checking_{false};
};

}  // namespace foothill

#pragma once

#include "machine/shared_machine.h"

namespace foothill {

// The way into pinned memory for an access that passes through no operator.
class Gate {
 public:
  // `here` gives the program's current line.
  Gate(SharedMachine& machine, Site (*here)()) : machine_(machine), here_(here) {}

  // Whether any page may be closed to this thread's call.
  bool is_needed() const { return machine_.has_copies_in_flight() && !in_critical_section(); }
  bool guards(Address address) const { return machine_->pinned.find(address).has_value(); }

  // Checks the access, and holds its pages open until leave(). False if it is not to pinned memory.
  bool enter(const Footprint& bytes, bool writes) const;
  void leave(const Footprint& bytes) const { machine_->pinned.unhold(bytes); }

  // Likewise for an instruction that this thread is about to run alone. False if it has faulted too often.
  bool open_for_step(const Footprint& bytes, bool writes, Address fault) const;
  // False if there was no such step.
  bool close_after_step() const;
  // For an instruction that cannot run alone: what else is on its pages goes unwatched.
  void open_for_good(const Footprint& bytes, bool writes) const;

 private:
  SharedMachine& machine_;
  Site (*here_)();
};

}  // namespace foothill

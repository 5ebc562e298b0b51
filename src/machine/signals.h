#pragma once

#include <functional>

#include "launch/footprint.h"

// Signal handlers belong to the process, so this file's state does too.
namespace foothill {

// Gets each SIGSEGV and SIGTRAP that an instruction raises. Returns whether it has dealt with it.
using FaultHandler = bool (*)(int number, Address address, void* context);

void on_fault(FaultHandler handler);
// If not, no page may be protected.
bool heeds_faults();

// Puts our handler in front of whatever has been installed since, as faulthandler and DataLoader
// workers do; their handler still gets the faults that are not ours.
void claim_faults();

// Runs `duty` on a thread of its own: a few times a second, and once more when a signal is about to end the
// process. The process then dies of that signal as it would have.
void stand_by(std::function<void(bool is_dying)> duty);

bool in_critical_section();

// While one lives, its thread holds something that the handlers need.
class CriticalSection {
 public:
  CriticalSection();
  ~CriticalSection();
  CriticalSection(const CriticalSection&) = delete;
  CriticalSection& operator=(const CriticalSection&) = delete;
};

}  // namespace foothill

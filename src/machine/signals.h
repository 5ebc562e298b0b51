#pragma once

#include <functional>

#include "launch/footprint.h"

// Signal handlers belong to the process, so this file's state does too.
namespace foothill {

// Returns whether it dealt with the fault, so that the instruction can be tried again.
using FaultHandler = bool (*)(Address address, bool writes);

void on_fault(FaultHandler handler);

// Puts our handler in front of whatever has been installed since, as faulthandler and DataLoader
// workers do; their handler still gets the faults that are not ours. False if no one would handle
// a fault, in which case no page may be protected.
bool claim_faults();

// Runs `last_words`, on a thread of its own, when a signal is about to end the process. The process
// then dies of that signal as it would have.
void before_death(std::function<void()> last_words);

// While one lives, its thread holds something that the handlers need.
class CriticalSection {
 public:
  CriticalSection();
  ~CriticalSection();
  CriticalSection(const CriticalSection&) = delete;
  CriticalSection& operator=(const CriticalSection&) = delete;
};

}  // namespace foothill

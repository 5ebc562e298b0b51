#pragma once

#include "machine/shared_machine.h"

// Accesses to pinned memory that pass through no operator: NumPy's, ctypes', and those of system calls.
//
// An instruction that faults on a protected page is checked byte by byte, and then runs alone with that page
// open. A system call cannot fault, so the C library's functions for I/O are wrapped, and do the same.
namespace foothill {

// Once for the process. `here` gives the program's current line.
void watch_raw_accesses(SharedMachine& machine, Site (*here)());

// Call after a copy has begun: it wraps the system calls of the libraries that have been loaded by then.
void watch_system_calls();

}  // namespace foothill

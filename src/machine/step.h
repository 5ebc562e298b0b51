#pragma once

#include <ucontext.h>

#include "machine/gate.h"

// Runs one instruction alone, with the protected pages that it touches open. Each architecture has its own way.
// Both are for a signal's handler, and return whether the signal was theirs.
namespace foothill {

// On SIGSEGV.
bool begin_step(const Gate& gate, Address fault, mcontext_t& state);
// On the SIGTRAP that follows.
bool end_step(const Gate& gate, mcontext_t& state);

}  // namespace foothill

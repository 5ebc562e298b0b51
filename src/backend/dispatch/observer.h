#pragma once

namespace foothill {

// Follows what the program does off the device: its record_function ranges, and its own accesses to
// pinned memory.
void register_observers();

// Call after a copy to or from pinned memory. From then until no such copy is in flight, every
// operator on the CPU is inspected.
void observe_host_accesses();

}  // namespace foothill

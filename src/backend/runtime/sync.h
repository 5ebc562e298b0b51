#pragma once

#include <cstdint>

#include "machine/streams.h"

namespace foothill {

// As set_sync_debug_mode numbers them.
enum class SyncDebug : std::uint8_t { allow, warn, error };
SyncDebug sync_debug();
void set_sync_debug(SyncDebug mode);

// Before a launch that the host will wait for. Throws if it may not, or if it would wait for ever.
void prepare_to_block(Stream stream, Site site);
// The host waits for a stream, for an event, or for all of a device's streams.
void synchronize(Stream stream, Site site);
void synchronize(const Mark& mark, Site site);
void synchronize_device(int device);
bool query(const Mark& mark, Site site);

// It waits for every device in use first.
void empty_cache();
// The process is ending.
void finish_held_work();

}  // namespace foothill

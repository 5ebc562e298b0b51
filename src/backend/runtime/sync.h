#pragma once

#include <cstdint>

#include "launch/site.h"
#include "launch/stream.h"

namespace foothill {

// As set_sync_debug_mode numbers them.
enum class SyncDebug : std::uint8_t { allow, warn, error };
SyncDebug sync_debug();
void set_sync_debug(SyncDebug mode);

// The host waits for a stream, or for all of a device's.
void synchronize(Stream stream, Site site);
void synchronize_device(int device);
// Runs at the start of every synchronize_device().
void before_device_sync(void (*hook)());

}  // namespace foothill

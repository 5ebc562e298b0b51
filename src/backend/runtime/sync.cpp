#include "backend/runtime/sync.h"

#include <atomic>

#include "backend/runtime/device.h"
#include "backend/runtime/site.h"

namespace foothill {
namespace {

std::atomic<SyncDebug> sync_debug_mode{SyncDebug::allow};
void (*device_sync_hook)() = nullptr;

}  // namespace

SyncDebug sync_debug() { return sync_debug_mode; }

void set_sync_debug(SyncDebug mode) { sync_debug_mode = mode; }

void synchronize(Stream stream, Site site) {
  const SyncDebug mode = sync_debug_mode;
  TORCH_CHECK(mode != SyncDebug::error, "called a synchronizing NPU operation");
  if (mode == SyncDebug::warn) {
    TORCH_WARN("called a synchronizing NPU operation");
  }
  machine()->synchronize(stream, site);
}

void synchronize_device(int device) {
  initialize();
  if (device_sync_hook != nullptr) device_sync_hook();
  const int index = checked_device(device);
  const Site site = here().site;
  machine()->synchronize_device(index, site);
}

void before_device_sync(void (*hook)()) { device_sync_hook = hook; }

}  // namespace foothill

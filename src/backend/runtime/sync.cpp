#include "backend/runtime/sync.h"

#include <atomic>

#include "backend/runtime/device.h"
#include "backend/runtime/held.h"
#include "backend/runtime/pace.h"
#include "backend/runtime/site.h"

namespace foothill {
namespace {

std::atomic<SyncDebug> sync_debug_mode{SyncDebug::allow};

}  // namespace

SyncDebug sync_debug() { return sync_debug_mode; }

void set_sync_debug(SyncDebug mode) { sync_debug_mode = mode; }

void prepare_to_block(Stream stream, Site site) {
  machine()->vet_blocking(stream, site);
  if (!machine().holds_work()) return;
  const Holds behind = machine()->held.behind(stream);
  await(behind, site);
}

void synchronize(Stream stream, Site site) {
  const SyncDebug mode = sync_debug_mode;
  TORCH_CHECK(mode != SyncDebug::error, "called a synchronizing NPU operation");
  if (mode == SyncDebug::warn) {
    TORCH_WARN("called a synchronizing NPU operation");
  }
  prepare_to_block(stream, site);
  keep_pace_with(stream);
  machine()->synchronize(stream, site);
}

void synchronize(const Mark& mark, Site site) {
  if (mark.capture == 0) machine()->vet_blocking(kHost, site);
  await(mark.behind, site);
  keep_pace_with(mark);
  machine()->synchronize(mark, site);
}

void synchronize_device(int device) {
  initialize();
  const int index = checked_device(device);
  const Site site = here().site;
  const Holds held = machine()->held.on_device(index);
  await(held, site);
  keep_pace_with_device(index);
  machine()->synchronize_device(index, site);
}

bool query(const Mark& mark, Site site) {
  if (!peek(mark.behind)) return false;
  await(mark.behind, site);
  const bool is_over = machine()->query(mark, site);
  keep_pace_with_host();
  return is_over;
}

void empty_cache() {
  for (int device = 0; initialized() && device < device_count(); ++device) {
    const bool is_used = device == current_device() || machine()->memory.heap(device).stats.highest_reserved_bytes > 0;
    if (is_used) synchronize_device(device);
  }
  machine()->memory.empty_cache();
}

void finish_held_work() {
  for (int device = 0; initialized() && machine().holds_work() && device < device_count(); ++device) {
    const Holds held = machine()->held.on_device(device);
    await(held, kNoSite);
  }
}

}  // namespace foothill

#include "machine/gate.h"

namespace foothill {
namespace {

// What the instruction that this thread is running alone has entered. A gather has up to 16 operands.
thread_local std::array<Footprint, 32> stepping;
thread_local std::size_t stepping_count = 0;

}  // namespace

bool Gate::enter(const Footprint& bytes, bool writes) const {
  if (bytes.empty() || !guards(bytes.start())) return false;
  if (machine_->pinned.is_busy(bytes, writes)) {
    const Site site = here_();
    machine_->pinned.touch(bytes, writes, site);
  }
  machine_->pinned.hold(bytes);
  return true;
}

bool Gate::open_for_step(const Footprint& bytes, bool writes, Address fault) const {
  if (stepping_count + 2 > stepping.size()) return false;
  if (enter(bytes, writes)) stepping[stepping_count++] = bytes;
  // A masked instruction may fault on a page of which it touches nothing.
  machine_->pinned.hold(stepping[stepping_count++] = {fault, 1});
  return true;
}

bool Gate::close_after_step() const {
  if (stepping_count == 0) return false;
  while (stepping_count > 0) leave(stepping[--stepping_count]);
  return true;
}

void Gate::open_for_good(const Footprint& bytes, bool writes) const {
  if (!enter(bytes, writes)) return;
  machine_->pinned.unwatch(bytes);
  leave(bytes);
}

}  // namespace foothill

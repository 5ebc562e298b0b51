#pragma once

#include "check/pick_log.h"
#include "check/view_log.h"

namespace foothill {

// The pending accesses to one region of memory. They outlive the tensors that made them, which is
// how a recycled block is caught.
class Shadow {
 public:
  // Finds what the probe races with, then remembers it as `access` unless that is null.
  void check(const Probe& probe, const Picks& picks, const Access* access, Conflicts& conflicts);
  // Drops the accesses within `range` that `over` covers.
  void forget(const Footprint& range, const Clock& over);
  std::size_t size() const { return views_.size() + picks_.size(); }

 private:
  void check_view(const Probe& probe, const Access* access, Conflicts& conflicts);

  ViewLog views_;
  PickLog picks_;
};

}  // namespace foothill

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "launch/launch.h"
#include "timeline/timeline.h"

namespace foothill {

// The start of the timeline, event by event, up to a limit.
class Trace {
 public:
  struct Kernel {
    const Op* op;
    Stream stream;
    Site site;
    Interval dispatch;  // empty for all but the first kernel of a replay
    Interval run;
    std::int64_t allocated_bytes;  // on its device
  };
  struct Stall {
    Site site;
    Interval interval;
  };
  struct Range {
    std::string name;
    Interval interval;  // on the host
  };

  explicit Trace(std::size_t limit) : limit_(limit) {}

  void add(const Kernel& kernel) {
    cut_short_ |= kernels_.size() == limit_;
    if (!cut_short_) kernels_.push_back(kernel);
  }
  void add(const Stall& stall) { keep(stalls_, stall); }
  void add(const Range& range) { keep(ranges_, range); }

  bool recording() const { return !cut_short_ && limit_ > 0; }
  bool cut_short() const { return cut_short_; }
  const std::vector<Kernel>& kernels() const { return kernels_; }
  const std::vector<Stall>& stalls() const { return stalls_; }
  const std::vector<Range>& ranges() const { return ranges_; }

 private:
  template <typename Item>
  void keep(std::vector<Item>& items, const Item& item) {
    if (!recording() || item.interval.start == item.interval.end) return;
    cut_short_ = items.size() == limit_;
    if (!cut_short_) items.push_back(item);
  }

  std::size_t limit_;
  bool cut_short_ = false;
  std::vector<Kernel> kernels_;
  std::vector<Stall> stalls_;
  std::vector<Range> ranges_;
};

}  // namespace foothill

#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace foothill {

// The `count`th launch of the stream that has this lane in every clock.
struct Tick {
  std::uint32_t lane = 0;
  std::uint64_t count = 0;
};

// A vector clock: for each stream, how many of its launches are known to be over.
class Clock {
 public:
  std::uint64_t operator[](std::uint32_t lane) const { return lane < counts_.size() ? counts_[lane] : 0; }

  bool covers(Tick tick) const { return tick.count <= (*this)[tick.lane]; }

  Tick advance(std::uint32_t lane) {
    if (lane >= counts_.size()) counts_.resize(lane + 1);
    return {lane, ++counts_[lane]};
  }

  void join(const Clock& other) {
    if (other.counts_.size() > counts_.size()) counts_.resize(other.counts_.size());
    for (std::size_t lane = 0; lane < other.counts_.size(); ++lane) {
      counts_[lane] = std::max(counts_[lane], other.counts_[lane]);
    }
  }

 private:
  std::vector<std::uint64_t> counts_;
};

}  // namespace foothill

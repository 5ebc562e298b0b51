#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "launch/time.h"

namespace foothill {

// A series over time in bounded space: when it fills up, neighbours merge. Samples come in order
// of their `start`, and each can absorb() the next.
template <typename Sample>
class Digest {
 public:
  static constexpr std::size_t kMostSamples = 8192;

  void add(const Sample& sample) {
    append(sample);
    if (samples_.size() < kMostSamples) return;
    while (samples_.size() > kMostSamples * 3 / 4) {
      grain_ *= 2;
      std::vector<Sample> finer;
      finer.swap(samples_);
      for (const Sample& each : finer) append(each);
    }
  }

  const std::vector<Sample>& samples() const { return samples_; }

 private:
  void append(const Sample& sample) {
    if (!samples_.empty() && sample.start - samples_.back().start < grain_) return samples_.back().absorb(sample);
    samples_.push_back(sample);
  }

  Time grain_{1};
  std::vector<Sample> samples_;
};

// How much of a stretch a lane was at work.
struct Activity {
  Time start{};
  Time end{};
  Time busy{};

  void absorb(const Activity& next) {
    end = next.end;
    busy += next.busy;
  }
};

// Memory in use, from `start` until the next sample.
struct Level {
  Time start{};
  std::int64_t highest_bytes = 0;
  std::int64_t last_bytes = 0;
  std::int64_t reserved_bytes = 0;

  void absorb(const Level& next) {
    highest_bytes = std::max(highest_bytes, next.highest_bytes);
    last_bytes = next.last_bytes;
    reserved_bytes = std::max(reserved_bytes, next.reserved_bytes);
  }
};

}  // namespace foothill

#include "serving/outcome.h"

#include <algorithm>
#include <cmath>

namespace foothill::serving {
namespace {

constexpr int kBinsPerOctave = 1024;
constexpr double kShortestSeconds = 1e-9;
constexpr std::size_t kMostSamples = 400;

}  // namespace

void Gaps::add(double seconds, std::int64_t count) {
  int octave = 0;
  const double fraction = std::frexp(std::max(seconds / kShortestSeconds, 1.0), &octave);  // from 0.5 to 1
  if (octave >= std::ssize(octaves_)) octaves_.resize(octave + 1);
  octaves_[octave].resize(kBinsPerOctave);
  Bin& bin = octaves_[octave][static_cast<int>((2 * fraction - 1) * kBinsPerOctave)];
  bin.seconds += seconds * count;
  bin.count += count;
}

std::vector<std::pair<double, std::int64_t>> Gaps::bins() const {
  std::vector<std::pair<double, std::int64_t>> filled;
  for (const auto& octave : octaves_) {
    for (const Bin& bin : octave) {
      if (bin.count > 0) filled.emplace_back(bin.seconds / bin.count, bin.count);
    }
  }
  return filled;
}

void Series::add(const Sample& sample) {
  while (samples_.size() == kMostSamples) {
    interval_seconds_ *= 2;
    const auto same_interval = [this](const Sample& first, const Sample& second) {
      return std::floor(first.seconds / interval_seconds_) == std::floor(second.seconds / interval_seconds_);
    };
    samples_.erase(std::unique(samples_.begin(), samples_.end(), same_interval), samples_.end());
  }
  samples_.push_back(sample);
  next_seconds_ = (std::floor(sample.seconds / interval_seconds_) + 1) * interval_seconds_;
}

}  // namespace foothill::serving

#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "launch/launch.h"
#include "ops/work.h"
#include "timeline/timeline.h"

namespace foothill {

// What one rank does in an optimizer step.
struct StepWork {
  double tokens = 0;  // its share, where ranks split the layers and so have the same tokens
  double forward_flops = 0;
  // No moment counts twice.
  Time computing{};
  Time communicating{};
  Time waiting{};  // for another rank
  bool has_forward = false;

  StepWork& operator+=(const StepWork& more);
};

// Reads launches as those of a training job.
class Training {
 public:
  void add(const Launch& launch, const Work& work, Interval run);
  // Once it is known when a collective's last rank came.
  void add_exchange(Time ready, Interval run);
  // What has been done since the last call.
  StepWork take();

  bool has_multiplied() const { return has_multiplied_; }
  bool has_trained() const { return has_trained_; }
  std::int64_t implied_messages() const { return implied_messages_; }
  // Whether it hands work to a rank that does not run, or takes work from one.
  bool lacks_stage() const { return lacks_stage_; }

 private:
  struct Table {
    std::int64_t width = 0;
    std::int64_t rows = 0;
    auto operator<=>(const Table&) const = default;
  };
  struct Lookups {
    std::int64_t tokens = 0;
    std::int64_t latest = 0;
    int sharers = 1;
  };

  void add_forward(const Launch& launch, const Work& work);

  std::map<Table, Lookups> lookups_;
  StepWork work_;
  std::vector<Interval> kernels_;
  std::vector<Interval> transfers_;
  std::vector<Interval> waits_;
  std::int64_t implied_messages_ = 0;
  std::int64_t unanswered_ = 0;  // of those: sends, less receives
  bool has_multiplied_ = false;
  bool has_trained_ = false;
  bool lacks_stage_ = false;
};

}  // namespace foothill

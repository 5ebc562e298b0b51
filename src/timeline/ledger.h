#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "cost/model.h"
#include "launch/launch.h"
#include "timeline/timeline.h"
#include "timeline/training.h"

namespace foothill {

// Where the predicted time went. Its size depends on the program's text, not on how long it runs.
class Ledger {
 public:
  struct Total {
    std::int64_t launches = 0;
    Time time{};
    double cube_flops = 0;
    double vector_ops = 0;
    double bytes = 0;
    // The parts of the time that rest on a calibration, and the error to expect of all of it.
    double measured_seconds = 0;
    double corrected_seconds = 0;
    double error_seconds = 0;
    // Its range, and the part that no measurement backs.
    double low_seconds = 0;
    double high_seconds = 0;
    double unbacked_seconds = 0;
  };
  struct Step {
    Progress progress;
    StepWork work;
  };
  struct Range {
    std::int64_t count = 0;
    Progress total;
    Progress first;  // kept apart, since it often holds the warm-up
  };

  // Steps past this are counted, not listed. Ranges past this many names share one entry.
  static constexpr std::size_t kMaxListed = 10'000;

  void add_launch(const Launch& launch, const Work& work, const Price& price);
  // Ends a step, which began where the last one ended. Optimizers with no forward pass between them make one step.
  void end_step(const Progress& now, const StepWork& work);
  void add_range(const std::string& name, const Progress& spent);

  const std::vector<Total>& by_op() const { return by_op_; }
  const std::vector<Total>& by_site() const { return by_site_; }
  const std::vector<Step>& steps() const { return steps_; }
  std::int64_t step_count() const { return step_count_; }
  const std::map<std::string, Range>& ranges() const { return ranges_; }

 private:
  std::vector<Total> by_op_;
  std::vector<Total> by_site_;
  std::vector<Step> steps_;
  std::int64_t step_count_ = 0;
  Progress step_start_;
  bool had_forward_ = false;  // the last step
  std::map<std::string, Range> ranges_;
};

}  // namespace foothill

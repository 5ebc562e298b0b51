#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "cost/neighbours.h"
#include "cost/price.h"
#include "launch/chip.h"
#include "ops/work.h"

namespace foothill {

struct Measurement {
  Work work;
  double seconds = 0;
};

// The relative standard deviation of the work that was really timed. A few tokens reach a device's experts by the luck
// of the routing, which no timing records.
double chance_in(const Work& work);

// Real timings, arranged to correct analytic ones.
class Measurements {
 public:
  // `chip` is the one that was measured. For use on another, no time is `exact`.
  Measurements(std::span<const Measurement> measurements, const Chip& chip, const Constants& constants, bool exact);

  // The measurement of that very shape; else `analytic` corrected by nearby shapes; else `analytic` itself.
  Price correct(const Work& work, const Price& analytic, const Chip& chip) const;

 private:
  // Only kernels of one key can stand for each other: kind; operator; item bytes; weight bits, gradients or
  // collective; and the pace, which another axis or a slow path changes.
  using Key = std::tuple<Kind, std::string, int, int, const Pace*>;
  struct Sample {
    double log_ratio;  // of measured to analytic
    double seconds;    // of the kernel; 0 where only the ratio is known
    double trust;      // 1, or less where chance decided how much work was timed
    bool is_warm;      // it is from a loop over the same tensors, and so holds as a ratio only
  };
  struct Group {
    Neighbours shapes;
    std::vector<Sample> samples;
    // Found by leaving samples out: a correction's doubt, how many they were, and their usual distance from the rest.
    Doubt doubt;
    double checks = 0;
    double spacing = 0;

    std::optional<double> log_ratio(std::span<const Neighbour> near) const;
    void cross_validate();
    Doubt doubt_at(double distance, const Doubt& analytic) const;
  };

  static Key key_of(const Work& work);

  std::map<Key, Group> groups_;
};

}  // namespace foothill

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

// Real timings, arranged to correct analytic ones.
class Measurements {
 public:
  // `chip` is the one that was measured. For use on another, no time is `exact`.
  Measurements(std::span<const Measurement> measurements, const Chip& chip, const Constants& constants, bool exact);

  // The measurement of that very shape; else `analytic` corrected by nearby shapes; else `analytic` itself.
  Price correct(const Work& work, const Price& analytic, const Chip& chip) const;

 private:
  // Only kernels of one key can stand for each other: kind, operator, item bytes, and weight bits or collective.
  using Key = std::tuple<Kind, std::string, int, int>;
  struct Sample {
    double log_ratio;  // of measured to analytic
    double seconds;    // of the kernel; 0 where only the ratio is known
    double trust;      // 1, or less where chance decided how much work was timed
  };
  struct Group {
    Neighbours shapes;
    std::vector<Sample> samples;
    double error = 0;  // of a correction, as found by leaving samples out

    std::optional<double> log_ratio(std::span<const Neighbour> near) const;
    double cross_validate() const;
  };

  static Key key_of(const Work& work);

  std::map<Key, Group> groups_;
};

}  // namespace foothill

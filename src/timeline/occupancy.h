#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "launch/site.h"
#include "timeline/digest.h"

namespace foothill {

// One device's memory over time, and whose it was at the peak.
class Occupancy {
 public:
  struct Holding {
    std::int64_t bytes = 0;
    std::int64_t blocks = 0;
  };

  // A block from `site` is allocated, or freed if `bytes` is negative.
  void add(Site site, std::int64_t bytes, std::int64_t reserved_bytes, Time now);

  Time peak_time() const { return peak_time_; }
  // At the first time that the peak was reached.
  std::vector<std::pair<Site, Holding>> at_peak() const;
  const std::vector<Level>& curve() const { return curve_.samples(); }

 private:
  // A copy of all sites at each new peak would be too slow. So each site makes its own, at its
  // first change after a peak.
  struct Account {
    Holding now;
    Holding at_peak;
    std::int64_t peak_bytes = 0;  // tells which peak that was
  };

  std::vector<Account> accounts_;  // by site
  std::int64_t bytes_ = 0;
  std::int64_t peak_bytes_ = 0;
  Time peak_time_{};
  Digest<Level> curve_;
};

}  // namespace foothill

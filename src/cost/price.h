#pragma once

#include <cstdint>
#include <string_view>

namespace foothill {

enum class Source : std::uint8_t {
  analytic,
  corrected,  // analytic, times the ratio that nearby shapes were measured at
  measured,
};

std::string_view name(Source source);

// How far a prediction was from measurements that its constants never saw.
struct Doubt {
  double error = 0;  // the median of |predicted / measured - 1|
  // The 10th and 90th percentile of measured / predicted.
  double low = 1;
  double high = 1;
  bool is_backed = true;  // or else there were none, and the figures are a guess
};

// The predicted time of a kernel, or of a sum of them. All times are seconds.
struct Price {
  double seconds = 0;
  // What each resource would take alone.
  double startup = 0;
  double cube = 0;
  double vector = 0;
  double memory = 0;
  double link = 0;  // to the host or to other devices
  double call = 0;  // the host's part of a benchmarked layer; `seconds` leaves it out
  // The parts of `seconds` that are not analytic.
  double measured = 0;
  double corrected = 0;
  // For a sum, these are as if all parts erred the same way.
  double error = 0;  // the relative error to expect
  double low = 0;    // the range of `seconds`
  double high = 0;
  double unbacked = 0;  // the part of `seconds` that no measurement backs

  // Once `seconds` is known.
  void set_doubt(const Doubt& doubt);
  void add(const Price& other, double times = 1);
  // For a sum, the source of most of it.
  Source source() const;
  // "cube", "vector", "memory", "link" or "start-up".
  std::string_view bound() const;
};

}  // namespace foothill

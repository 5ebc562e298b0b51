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
  double error = 0;  // the relative error to expect; for a sum, as if all parts erred the same way

  void add(const Price& other, double times = 1);
  // For a sum, the source of most of it.
  Source source() const;
  // "cube", "vector", "memory", "link" or "start-up".
  std::string_view bound() const;
};

}  // namespace foothill

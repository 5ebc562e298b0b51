#pragma once

#include <cstdint>

#include "launch/footprint.h"

namespace foothill {

// Address space that takes host memory only where it is touched.
class Mapping {
 public:
  // Throws OutOfMemory if the host refuses.
  explicit Mapping(std::int64_t bytes);
  ~Mapping();
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;

  Address start() const { return start_; }
  std::int64_t bytes() const { return bytes_; }
  // Gives the host back the pages that lie wholly in the range; the addresses stay valid.
  void discard(std::int64_t offset, std::int64_t bytes) const;

 private:
  Address start_;
  std::int64_t bytes_;
};

// Of this host: 4 KiB, or on some Arm systems up to 64.
std::int64_t page_bytes();

inline std::int64_t round_up(std::int64_t value, std::int64_t unit) { return (value + unit - 1) / unit * unit; }

}  // namespace foothill

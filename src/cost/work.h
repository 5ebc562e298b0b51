#pragma once

#include <cstdint>
#include <string_view>

#include "launch/launch.h"

namespace foothill {

// What a launch asks of the hardware, on any chip.
struct Work {
  DType dtype = DType::float32;  // of the arithmetic
  double cube_flops = 0;
  double vector_ops = 0;
  double memory_bytes = 0;
  double host_bytes = 0;         // to or from the host
  double link_bytes = 0;         // sent to other devices
  int link_hops = 0;             // messages, one after another
  int ranks = 0;                 // of a collective
  double cycles = 0;             // spent waiting on purpose
  double scheduled_seconds = 0;  // of a kernel that brings its own schedule
};

// Operators that share a formula.
struct Family {
  std::string_view name;
  std::string_view operators;  // as for listed()
  // Refines the default: every operand moved once, and no arithmetic.
  void (*formula)(const Launch&, Work&);
};

// Operators that no family lists count as elementwise.
const Family& family_of(const Op& op);

Work work_of(const Launch& launch, const Family& family);

}  // namespace foothill

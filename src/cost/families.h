#pragma once

#include <string_view>

#include "cost/work.h"
#include "launch/launch.h"

namespace foothill {

// Operators that share a formula for their work.
struct Family {
  std::string_view name;
  std::string_view operators;  // as for listed()
  // Refines the default: a vector kernel that moves every operand once, with no arithmetic.
  void (*formula)(const Launch&, Work&);
};

// Operators that no family lists count as elementwise.
const Family& family_of(const Op& op);

Work work_of(const Launch& launch, const Family& family);

}  // namespace foothill

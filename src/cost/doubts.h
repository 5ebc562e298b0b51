#pragma once

#include "cost/price.h"
#include "launch/chip.h"
#include "ops/work.h"

namespace foothill {

// Where no measurement backs a time. It is a guess, as wide as the misses of a roofline on kernels that were new to it.
inline constexpr Doubt kUnbacked{0.6, 0.6, 5, false};

// Such a matmul has a doubt of its own.
bool has_few_rows(const Work& work);
// Of an analytic time.
Doubt doubt_of(const Work& work, const Chip& chip);

}  // namespace foothill

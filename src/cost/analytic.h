#pragma once

#include "cost/price.h"
#include "launch/chip.h"
#include "ops/work.h"

namespace foothill {

// The price from the chip's figures alone, without the work's helpers.
Price analytic(const Work& work, const Chip& chip, const Constants& constants);

}  // namespace foothill

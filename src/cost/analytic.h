#pragma once

#include "cost/constants.h"
#include "cost/price.h"

namespace foothill {

// The price from the chip's figures alone.
Price analytic(const Work& work, const Chip& chip, const Constants& constants);

}  // namespace foothill

#pragma once

#include "cost/work.h"
#include "launch/chip.h"
#include "launch/time.h"

namespace foothill {

// How long the work occupies a stream: a start-up cost, plus the slowest of arithmetic, memory,
// the host link and the links to other devices.
Time price(const Work& work, const Chip& chip);

}  // namespace foothill

#pragma once

#include <span>

#include "advice/replay.h"

namespace foothill {

// Whether, without these waits and syncs, every two uses of a block that were ordered still are.
// Blocks count whole, so two views of one tensor are always taken to overlap. `dropped` is in order.
bool keeps_order(const Journal& journal, std::span<const Edit> dropped);

}  // namespace foothill

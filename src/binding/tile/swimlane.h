#pragma once

#include <string>

#include "tile/kernel.h"

namespace foothill::tile {

// Of a longer schedule, only the first so many tasks are drawn.
inline constexpr std::size_t kMostDrawnTasks = 100'000;

std::string core_name(int core, const Chip& chip);  // "AIC_3"
// "exp..div@12": the leaf's first and last operator, and its line.
std::string leaf_name(const Leaf& leaf, const Program& program);

// Chrome trace JSON, as the vendor's tools read it. `phases` adds the CPUs' own.
std::string swimlane(const Kernel& kernel, const Kernel::Replay& replay, bool phases);

}  // namespace foothill::tile

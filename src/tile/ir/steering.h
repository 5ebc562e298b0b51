#pragma once

#include <map>

#include "tile/ir/program.h"

namespace foothill::tile {

// The parameters whose elements decide run-time integers, each with a line that reads one. For a lowered program.
std::map<int, int> steering_lines(const Program& program);

}  // namespace foothill::tile

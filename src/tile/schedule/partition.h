#pragma once

#include "tile/schedule/operation.h"

namespace foothill::tile {

// Groups the operations of a root function, which are in the order of their running. Each subgraph comes after those
// that it reads from, and keeps only the transfers that cross its border.
std::vector<Subgraph> partition(std::vector<Operation>& operations, const Program& program);

}  // namespace foothill::tile

#pragma once

#include "tile/schedule/operation.h"

// How long a core takes over one piece of a subgraph.
namespace foothill::tile {

// Loads, arithmetic and stores are pipes that overlap from one tile to the next.
struct Pipes {
  double loads = 0;
  double busy = 0;
  double stores = 0;
  double alone = 0;  // all three, if it is a task of its own

  // What it adds to a task that has other pieces before it.
  double behind(double spared_loads) const { return std::max({loads - spared_loads, busy, stores}); }
};

double transfer_cycles(const Operation& operation, const Transfer& transfer, Index piece, const TileCosts& costs);

// Sets `each` to the cycles of all pipes, by operation.
Pipes pipes_of(const Subgraph& subgraph, Index piece, const Program& program, const Chip& chip,
               std::vector<double>& each);

}  // namespace foothill::tile

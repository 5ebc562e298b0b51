#pragma once

#include "tile/ir/ops.h"
#include "tile/schedule/buffer.h"

// Operators that run on one core, tile by tile, with the values between them kept in its own buffer.
namespace foothill::tile {

struct Operation {
  const Instruction* instruction;
  TileCost cost;
  DType item;
  Dims domain;
  Dims tile;
  double depth = 1;  // how often each tile is worked on
};

// Between the core and global memory.
struct Transfer {
  Region region;
  Dims sizes;
  Dims axes;  // as in Access
  DType item;
  bool writes = false;
  // Where the tasks' shares lie is not known, as with a gather: the elements that they move in all.
  Index scattered = 0;
  bool unordered = false;  // with other writes
};

struct Subgraph {
  Core core = Core::vector;
  Grid grid;
  Dims extent;         // the largest domain
  unsigned whole = 0;  // a bit for each axis that a reduction keeps in one task
  std::vector<Operation> operations;
  std::vector<Transfer> transfers;
  std::vector<Transfer> results;  // those that something still refers to at the end are stored

  // Whether the operation can share its tasks.
  bool fits(const Operation& operation) const;
  void add(const Operation& operation);
  void keep_whole(Index axis);
  // Makes one task of so many neighbours.
  void merge(Index count);
  // Leaves out the axes along which all tasks see the same.
  Dims cuts(const Dims& axes, const Dims& sizes) const;
  // The part of an operand that the task at an index of the grid has, given its cuts.
  Box share(const Dims& cuts, const Dims& sizes, const Dims& index) const;
  double bytes(const Transfer& transfer, const Dims& index) const;
  double cycles(const Dims& index, const Program& program, const Chip& chip) const;
};

}  // namespace foothill::tile

#pragma once

#include "tile/ir/ops.h"
#include "tile/schedule/buffer.h"

// An instruction as it runs once, cut into pieces. A piece starts as one tile, and grows when subgraphs are joined.
namespace foothill::tile {

// Each axis follows the same one of the domain.
inline Dims identity(int rank) {
  Dims axes;
  while (axes.rank < rank) axes.push(axes.rank);
  return axes;
}

// The operation of the same root function whose result a load reads.
struct Maker {
  int operation = -1;
  std::optional<Dims> axes;  // of its domain, for each of the result's, unless a reshape hides them
  bool sliced = false;       // only a part of the result is read
};

// Between the core and global memory.
struct Transfer {
  enum class Way : std::uint8_t { load, store, result };  // a result is stored only if something outside needs it

  Region region;
  Dims sizes;
  Dims axes;  // as in Access
  DType item;
  Way way = Way::load;
  // Where the pieces' shares lie is not known, as with a gather: the elements that they move in all.
  Index scattered = 0;
  Index parts = 1;         // that each of its tiles comes in
  bool unordered = false;  // with other writes
  bool is_local = false;   // it loads what its own root function has written
  Maker maker;

  bool writes() const { return way != Way::load; }
};

struct Operation {
  // A reduction first combines its tiles in pairs, and then finishes what is left.
  enum class Stage : std::uint8_t { whole, pairs, finish };

  const Instruction* instruction;
  TileCost cost;
  DType item;
  Dims domain;  // its valid part; pieces beyond that are dispatched all the same
  Dims tile;
  Grid grid;
  double depth = 1;  // how often each tile is worked on
  Stage stage = Stage::whole;
  Core core = Core::vector;
  std::vector<Transfer> transfers;
  std::vector<int> after;  // the operations of its root function whose stores it may read

  // The part of an operand that a piece has.
  Box share(const Dims& axes, const Dims& sizes, Index piece) const;
  double bytes(const Transfer& transfer, Index piece) const;
};

// Operations with as many pieces each. One core runs the same piece of them all, with their values in its own buffer.
struct Subgraph {
  std::vector<Operation> operations;

  Core core() const { return operations[0].core; }
  Index pieces() const { return operations[0].grid.counts.elements(); }
};

}  // namespace foothill::tile

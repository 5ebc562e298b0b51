#pragma once

#include <set>

#include "tile/schedule/operation.h"

// Alike pieces of a root function become one task, as the options ask or as the vendor's compiler chooses.
namespace foothill::tile {

// The code of a root function: a loop's block under one unroll factor, or the kernel's own.
struct Body {
  int block = 0;
  Index factor = 1;

  bool operator==(const Body&) const = default;
};

// By the number that the vendor's compiler gives a function, as far as any key such as "func8_0" goes.
std::vector<Body> numbered_bodies(const Program& program);

struct Piece {
  std::uint32_t subgraph;
  std::uint32_t index;      // within it
  std::uint32_t edges_end;  // in Root::predecessors
};

// The pieces of one root function. All of a launch's are numbered in turn.
struct Root {
  Body body;
  std::vector<Subgraph> subgraphs;
  PieceId first = 0;
  std::vector<Piece> pieces;  // each after all that it waits for
  std::vector<PieceId> predecessors;

  std::span<const PieceId> predecessors_of(std::size_t piece) const {
    const std::uint32_t start = piece > 0 ? pieces[piece - 1].edges_end : 0;
    return std::span(predecessors).subspan(start, pieces[piece].edges_end - start);
  }
};

// The same for loads of the same elements.
std::size_t load_key(const Operation& operation, const Transfer& load, Index piece);

struct Merged {
  std::vector<std::uint32_t> heads;  // by piece: the first of its task
  std::vector<std::uint32_t> order;  // of the pieces: task by task, each after all that it waits for
};

// Notes in `used` the keys that named a group.
Merged merge(const Root& root, const Program& program, std::span<const Body> numbered, std::set<std::string>& used);

}  // namespace foothill::tile

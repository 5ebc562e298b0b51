#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tile/ir/dims.h"
#include "tile/ir/item.h"
#include "tile/ir/options.h"
#include "tile/ir/scalars.h"

// A kernel is blocks of instructions over tensor registers and integer variables. Both may be assigned again, which is
// how a loop carries them. At run time a register holds only the valid part of its static shape.
namespace foothill::tile {

struct Op;

struct Line {
  std::string file;
  int number = 0;
};

struct Register {
  DType item = DType::float32;
  Dims shape;  // of rank 0 for a scalar operand
  std::string name;
  bool nz = false;  // in the cube's fractal layout
  int line = 0;
};

// An entry of an option that makes one task of so many alike subgraphs.
struct Merge {
  static constexpr Index kAll = -1;
  static constexpr Index kAnyNeighbours = -2;  // no group: subgraphs merge even if they share no neighbour

  std::string key;  // as written, with the option's name
  Index count = 1;
  // It names a label, or else a group, maybe of one function alone.
  std::string label;
  Index group = kAll;
  Index function = -1;
  int operand = -1;  // the only one that may be reused in L1

  bool is_for_all() const { return label.empty() && group == kAll; }
  bool names_some() const { return !label.empty() || group >= 0; }
};

struct Merges {
  std::vector<Merge> vector;
  std::vector<Merge> l1_reuse;
  std::vector<Merge> cube{{}};

  template <typename Visit>
  void each(const Visit& visit) const {
    for (const std::vector<Merge>* option : {&vector, &l1_reuse, &cube}) std::ranges::for_each(*option, visit);
  }
};

// The setters' state where an instruction was issued.
struct TileSetting {
  std::vector<Index> vector;
  std::optional<CubeTile> cube;
  int vector_line = 0;
  int cube_line = 0;
  std::string label;
  Merges merges;
  Index scope = -1;  // neighbours with the same one make a subgraph, and no others join it
};

// Who asked for an instruction. The device's rules bind only what the user wrote.
enum class Author : std::uint8_t { user, composite, matmul_epilogue };

// How the device cuts an instruction into tasks.
struct Tiling {
  static constexpr Index kWhole = -1;

  Dims tile;                // over the instruction's domain
  std::vector<Dims> reads;  // for each axis of each input, the axis of the domain that it follows, or kWhole
  Dims writes;              // likewise, for the results
};

// What running a loop's iterations at once would share.
struct Sharing {
  std::vector<int> reads;
  std::vector<int> writes;  // all by assemble
  double work = 0;          // elements an iteration, roughly
};

struct Instruction {
  const Op* op = nullptr;
  std::vector<int> results;
  std::vector<int> inputs;   // an operator that stores changes the first
  std::vector<int> scalars;  // expressions
  Options options;
  double number = 0;
  int variable = -1;  // that it sets
  std::vector<int> blocks;
  int line = 0;
  int setting = 0;
  Author author = Author::user;

  // The passes fill in the rest.
  Tiling tiling;
  int fused = 0;              // this many instructions, from here on, run as one chain
  std::vector<int> releases;  // registers that are dead after it
  std::optional<Sharing> independent;
};

using Block = std::vector<Instruction>;

struct Warning {
  std::string_view kind;  // of finding; empty for a remark on foothill's own limits
  int line = 0;
  std::string message;
};

struct Program {
  std::string name;
  int parameters = 0;  // they are the first registers
  std::vector<Register> registers;
  std::vector<Expression> expressions;
  int variables = 0;
  std::vector<Block> blocks{1};  // the first is the body
  std::vector<Line> lines;
  std::vector<TileSetting> settings;
  bool keeps_going = false;  // past a tile that the device refuses, which is then a warning

  // The passes fill in the rest.
  std::vector<Warning> warnings;
  std::vector<int> identity;                // by register: the same for the names of one tensor
  std::vector<bool> read;                   // by register, under any of its names
  std::vector<bool> written;                // likewise: whether it is ever stored into
  std::vector<int> family;                  // by register: the same for those that may share memory
  std::vector<std::vector<int>> relatives;  // by family
};

// Visits a block's instructions in order, each before those nested in it.
template <typename SomeProgram, typename Visit>
void each_instruction(SomeProgram& program, int block, const Visit& visit) {
  for (auto& instruction : program.blocks[block]) {
    visit(instruction);
    for (const int inner : instruction.blocks) each_instruction(program, inner, visit);
  }
}

// The body, and every block nested in it.
std::vector<int> reachable_blocks(const Program& program);

std::vector<int> variables_read(const Program& program, const Instruction& instruction);

}  // namespace foothill::tile

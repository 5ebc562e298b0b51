#pragma once

#include <cmath>
#include <span>
#include <string_view>

#include "launch/generation.h"
#include "tile/ir/program.h"

namespace foothill::tile {

// Decides how an operator is tiled, fused and scheduled, and how undefined data spreads through it.
enum class Kind : std::uint8_t {
  // Control.
  loop,     // over start, stop and step
  branch,   // on a scalar
  set,      // a variable to a scalar
  load,     // a variable from an element
  extent,   // a variable from a valid size
  require,  // that a scalar is not zero
  tail,     // warns unless a length is a multiple of a block
  // These only name memory.
  declare,
  constant,
  bind,  // another name for the same tensor: stores through it reach the first
  view,  // a value, which later stores leave alone
  // Work of the vector cores.
  elementwise,
  reduce,     // along its axis, which is kept with size 1
  along,      // each line along its axis depends on the whole of it
  layout,     // the same elements under other strides
  rearrange,  // moves elements of its inputs
  gather,     // moves elements of its first input, as the others choose
  generate,
  // Work of the cube cores.
  matmul,
  convolve,
  // These store into their first input.
  assemble,
  scatter,
};

constexpr bool is_control(Kind kind) { return kind <= Kind::tail; }
constexpr bool is_work(Kind kind) { return kind >= Kind::elementwise; }
constexpr bool is_cube(Kind kind) { return kind == Kind::matmul || kind == Kind::convolve; }
constexpr bool stores(Kind kind) { return kind >= Kind::assemble; }

// An instruction that is about to run.
struct Sizes {
  const Program& program;
  const Instruction& instruction;
  std::span<const Dims> inputs;  // their valid sizes
  std::span<const Index> scalars;

  const Dims& shape(int input) const { return program.registers[instruction.inputs[input]].shape; }
  const Dims& result_shape() const { return program.registers[instruction.results[0]].shape; }
  const Options& options() const { return instruction.options; }
};

struct Rule {
  // Checks the inputs, and completes the result from what the front end declared.
  void (*infer)(const Program&, const Instruction&, Register& result) = nullptr;
  // The valid sizes of the result.
  Dims (*extents)(const Sizes&) = nullptr;
};

// `bytes` are those of a tile's last two axes, and `outer` is the product of the others.
inline double op_cycles(const TileCost& cost, DType item, Index bytes, Index outer) {
  const double repeats = among(item, cost.single) ? 1 : 2;
  return static_cast<double>(outer) *
         (std::floor((cost.per_byte * static_cast<double>(bytes) * repeats * 1e-6 + cost.fixed) * 2000) + 1);
}

// The elementwise operators and reductions that have vector kernels.
enum class Simd : std::uint8_t {
  none,
  // Of two inputs.
  add,
  subtract,
  multiply,
  divide,
  maximum,
  minimum,
  maximum_number,  // these two pass over a NaN
  minimum_number,
  equal,
  unequal,
  less,
  at_most,
  greater,
  at_least,
  both,
  // Of one.
  exp,
  root,
  inverse_root,
  inverse,
  negate,
  magnitude,
  rectify,
  log,
  tanh,
  is_zero,
  nearest,
  floor,
  ceil,
  truncate,
  // Of three.
  select,
  convert,  // which has no kernel of this kind
};

struct Call;

struct Op {
  std::string_view name;
  Kind kind;
  int inputs;      // the fewest that it takes
  DTypes accepts;  // in its first input
  const Rule* rule;
  void (*compute)(Call&);
  TileCost cost;
  // For one element, or one step of a reduction.
  double (*real)(double, double) = nullptr;
  Index (*integer)(Index, Index) = nullptr;
  Simd simd = Simd::none;
};

// From the table in tile/operators.cpp. Throws std::invalid_argument if there is none.
const Op& op_named(std::string_view name);

}  // namespace foothill::tile

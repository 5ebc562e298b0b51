#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "launch/dtype.h"
#include "launch/shape.h"

// A Triton kernel with its constants filled in and its helpers inlined. Each value is defined once.
namespace foothill::triton {

using Index = std::int64_t;
using Axes = std::array<Index, kMaxDims>;

// The number of a value.
using Id = int;
inline constexpr Id kNone = -1;

// A pointer is an int64 address.
struct Type {
  DType item = DType::int32;
  Shape shape;
  bool is_pointer = false;
};

constexpr bool is_real(DType item) { return among(item, dtypes(DType::float16, DType::bfloat16, DType::float32)); }

// The inputs of an elementwise operator have one shape, and but for those of cast, select and offset, one item.
enum class Op : std::uint8_t {
  constant,
  program_id,
  num_programs,
  arange,  // from `integer`
  add,
  subtract,
  multiply,
  divide,
  remainder,
  maximum,
  minimum,
  maximum_number,  // these two pass over a NaN
  minimum_number,
  bit_and,
  bit_or,
  bit_xor,
  shift_left,
  shift_right,
  multiply_high,
  equal,
  unequal,
  less,
  at_most,
  greater,
  at_least,
  function,  // one of functions.h, named by `text`
  select,
  cast,
  bitcast,
  offset,  // a pointer, by so many items of `integer` bytes
  broadcast,
  reshape,
  permute,
  flip,
  slice,   // of the first input, from the offsets that follow
  insert,  // the second input into a copy of the first, likewise
  gather,
  sort,
  histogram,
  reduce,      // by `combine`, or by its block
  arg_reduce,  // gives the values and their places
  scan,
  dot,
  load,    // address, mask, other
  store,   // address, mask, value
  atomic,  // address, mask, value, and what compare-and-swap compares with
  branch,  // on its input, to its first block or its second
  loop,    // its inputs are the carried values, then start, stop and step; its counter is its block's last argument
  repeat,  // its first block, while the second yields true
  exit,
  check,
  print,
};

std::string_view name(Op op);
// Throws std::invalid_argument if there is none.
Op op_named(std::string_view name);

constexpr bool is_comparison(Op op) { return op >= Op::equal && op <= Op::at_least; }
constexpr bool is_elementwise(Op op) { return op >= Op::add && op <= Op::offset; }
constexpr bool is_access(Op op) { return op >= Op::load && op <= Op::atomic; }
constexpr bool is_loop(Op op) { return op == Op::loop || op == Op::repeat; }
constexpr bool is_control(Op op) { return op == Op::branch || is_loop(op); }

// The inputs of an access.
inline constexpr int kAddress = 0;
inline constexpr int kMask = 1;
inline constexpr int kValue = 2;
inline constexpr int kExpected = 3;

// How the device carries out an access.
enum class Lowering : std::uint8_t {
  copy,         // of a box
  whole_block,  // under a mask that is no box, which then selects
  rows,
  elements,
};

// Cycles of the parts of a core that can work at once.
struct Pipes {
  double load = 0;
  double store = 0;
  double vector = 0;
  double cube = 0;
  double serial = 0;  // in which nothing else goes on
  double scalar = 0;  // those of all that go to scalar code in place of vector code

  double sum() const { return load + store + vector + cube + serial; }
};

struct Instruction;
struct Function;

struct Block {
  std::vector<Instruction> instructions;
  std::vector<Id> arguments;
  std::vector<Id> yields;
  // Of running it once, without its accesses and the blocks within it.
  Pipes cycles;
  double cube_flops = 0;
  double vector_ops = 0;
};

struct Instruction {
  Op op = Op::constant;
  std::vector<Id> inputs;  // an optional one may be kNone
  std::vector<Id> results;
  int line = 0;
  std::vector<Block> blocks;

  Op combine = Op::add;  // of an atomic too, where select exchanges and equal compares and swaps
  int axis = 0;
  std::vector<Index> numbers;  // the order of permute, and the steps of a slice
  Index integer = 0;
  double real = 0;
  DType item = DType::float32;  // that an access moves
  bool is_reversed = false;     // of a sort or a scan; among equals, arg_reduce then takes the last
  bool is_clamped = false;      // a cast saturates, or to a float, rounds towards zero; a dot rounds to HF32
  bool is_volatile = false;
  std::string text;

  // The passes fill in the rest.
  const Function* function = nullptr;
  std::vector<Id> last_uses;
  std::vector<int> origins;  // the parameters that an address may come from; kNone stands for an integer
  Lowering lowering = Lowering::copy;
  bool overlaps = false;  // a loop whose buffers are doubled
  bool polls = false;     // a loop that waits for another program
  bool steers = false;    // an access whose result decides an address, a mask or the way through the program
  bool is_fence = false;  // an atomic whose result decides the way
};

struct Line {
  std::string file;
  int number = 0;
};

struct Program {
  std::string name;
  std::vector<std::string> parameters;  // the first values
  std::vector<Type> types;
  std::vector<Line> lines;
  Block prologue;  // what is the same in every program
  Block body;
};

template <typename Body, typename Visit>
void each_instruction(Body& block, const Visit& visit) {
  for (auto& instruction : block.instructions) {
    visit(instruction);
    for (auto& inner : instruction.blocks) each_instruction(inner, visit);
  }
}

inline bool operator==(const Shape& a, const Shape& b) { return std::ranges::equal(a.sizes(), b.sizes()); }

Shape with_size(const Shape& shape, int axis, Index size);

// "float32[4, 128]"
std::string describe(const Type& type);
std::string describe(const Program& program);

}  // namespace foothill::triton

#pragma once

#include <span>

#include "triton/run/rows.h"

// The instructions that touch no memory and steer nothing.
namespace foothill::triton {

struct Call {
  const Instruction& instruction;
  std::span<Value> values;
  std::span<const Type> types;

  bool has(int input) const { return input < std::ssize(instruction.inputs) && instruction.inputs[input] != kNone; }
  Operand operator[](int input) const { return {values[instruction.inputs[input]], types[instruction.inputs[input]]}; }
  const Type& type(int result = 0) const { return types[instruction.results[result]]; }
  void give(Value value, int result = 0) const { values[instruction.results[result]] = std::move(value); }
  void give(Table table, int result = 0) const { give(value_of(std::move(table), type(result)), result); }
};

// From add to at_least. `type` is that of the result.
Value binary(Op op, Operand a, Operand b, const Type& type);
float apply(Op op, float a, float b);
// To the nearest value of the type.
float rounded(float value, DType item);

void elementwise(const Call& call);
void cast(const Call& call);
// From broadcast to histogram. False if an offset or an index lay outside the block.
bool rearrange(const Call& call);
// Those of reduce, arg_reduce and scan that have no block.
void reduce(const Call& call);
void dot(const Call& call);

// A contiguous table, seen as lines along one axis.
struct Lines {
  Lines(const Shape& shape, int axis) : length(shape[axis]) {
    for (int each = 0; each < shape.rank(); ++each) (each < axis ? outer : inner) *= each == axis ? 1 : shape[each];
  }

  Index count() const { return outer * inner; }
  Index lane(Index line, Index place) const { return (line / inner * length + place) * inner + line % inner; }

  Index outer = 1;
  Index length;
  Index inner = 1;
};

// One lane as a scalar, and back.
Value element_of(const Table& table, Index lane, DType item);
void set_element(const Table& table, Index lane, const Value& scalar, DType item);

}  // namespace foothill::triton

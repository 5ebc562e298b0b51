#include <cmath>

#include "triton/ir/functions.h"
#include "triton/run/compute.h"
#include "triton/run/integers.h"
#include "triton/run/rows.h"
#include "triton/run/symbolic.h"

namespace foothill::triton {
namespace {

using tile::Rowwise;
using tile::Simd;

// Masks are 0 or 1 in float lanes.
Simd lanes_for(Op op) {
  switch (op) {
    case Op::add:
      return Simd::add;
    case Op::subtract:
      return Simd::subtract;
    case Op::multiply:
      return Simd::multiply;
    case Op::divide:
      return Simd::divide;
    case Op::maximum:
    case Op::bit_or:
      return Simd::maximum;
    case Op::minimum:
    case Op::bit_and:
      return Simd::minimum;
    case Op::maximum_number:
      return Simd::maximum_number;
    case Op::minimum_number:
      return Simd::minimum_number;
    case Op::equal:
      return Simd::equal;
    case Op::unequal:
    case Op::bit_xor:
      return Simd::unequal;
    case Op::less:
      return Simd::less;
    case Op::at_most:
      return Simd::at_most;
    case Op::greater:
      return Simd::greater;
    case Op::at_least:
      return Simd::at_least;
    default:
      return Simd::none;
  }
}

Input input_of(Operand operand) { return {table_of(operand), operand.type.item}; }

// `table` is new, and so contiguous.
Table settled(Table table, const Type& type) {
  tile::settle(table.data, compact(type.shape, table.strides).elements(), type.item);
  return table;
}

Value on_integers(Op op, Operand a, Operand b, const Type& type) {
  const DType item = a.type.item;
  if (is_uniform(a) && is_uniform(b)) {
    const Index result = apply(op, item, a.value.base, b.value.base);
    return is_comparison(op) ? mask_of(result != 0, type.shape) : Value{.base = result};
  }
  if (Symbolic kept = is_comparison(op) ? compare_integers(op, a, b) : combine_integers(op, a, b))
    return std::move(*kept);
  Table table = map<2>(type.shape, type.item, {input_of(a), input_of(b)}, [&](const Rowwise& rows) {
    with_operator(op, item, [&](auto function) {
      is_comparison(op) ? map_each<Index, float>(rows, function) : map_each<Index, Index>(rows, function);
    });
  });
  return value_of(settled(std::move(table), type), type);
}

Index magnitude(Index value, Index /*unused*/) { return value < 0 ? tile::minus(0, value) : value; }

Index power(Index base, Index exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  Index result = 1;
  for (auto rest = static_cast<std::uint64_t>(exponent); rest != 0; rest >>= 1U, base = tile::times(base, base)) {
    if ((rest & 1U) != 0) result = tile::times(result, base);
  }
  return result;
}

void call_function(const Call& call) {
  const Function& function = *call.instruction.function;
  const auto compute = [&](const Rowwise& rows) {
    if (is_whole(call.type().item)) return map_each<Index, Index>(rows, function.inputs == 1 ? magnitude : power);
    function.each != nullptr ? map_each<float, float>(rows, function.each) : tile::simd().map(function.lanes, rows);
  };
  const Type& type = call.type();
  call.give(settled(function.inputs == 1
                        ? map<1>(type.shape, type.item, {input_of(call[0])}, compute)
                        : map<2>(type.shape, type.item, {input_of(call[0]), input_of(call[1])}, compute),
                    type));
}

void select_integers(const Rowwise& p) {
  const auto [flags, yes, no] = p.inputs;
  for (Index row = 0; row < p.rows; ++row) {
    for (Index at = 0; at < p.columns; ++at) {
      const bool is_on = static_cast<const float*>(flags.data)[row * flags.row + at * flags.step] != 0;
      const tile::Lane& from = is_on ? yes : no;
      static_cast<Index*>(p.result.data)[row * p.result.row + at] =
          static_cast<const Index*>(from.data)[row * from.row + at * from.step];
    }
  }
}

void select(const Call& call) {
  if (is_uniform(call[0])) return call.give(call[call[0].value.base != 0 ? 1 : 2].value);
  const Type& type = call.type();
  call.give(map<3>(type.shape, type.item, {input_of(call[0]), input_of(call[1]), input_of(call[2])},
                   [&](const Rowwise& rows) {
                     is_whole(type.item) ? select_integers(rows) : tile::simd().map(Simd::select, rows);
                   }));
}

}  // namespace

Index apply(Op op, DType item, Index a, Index b) {
  return wrapped(with_operator(op, item, [=](auto function) { return function(a, b); }), item);
}

float apply(Op op, float a, float b) {
  if (op == Op::add) return a + b;
  if (op == Op::multiply) return a * b;
  if (op == Op::remainder) return std::fmod(a, b);
  if (lanes_for(op) == Simd::none) return b;
  float result = 0;
  tile::simd().map(lanes_for(op), {{&result}, {{{&a}, {&b}}}, 1, 1});
  return result;
}

float rounded(float value, DType item) {
  tile::settle(&value, 1, item);
  return value;
}

Value binary(Op op, Operand a, Operand b, const Type& type) {
  const DType item = a.type.item;
  if (is_whole(item)) return on_integers(op, a, b, type);
  if (item == DType::boolean) {
    if (Symbolic kept = combine_masks(op, a, b)) return std::move(*kept);
  } else if (is_uniform(a) && is_uniform(b)) {
    const float result = apply(op, a.value.real, b.value.real);
    return is_comparison(op) ? mask_of(result != 0, type.shape) : Value{.real = rounded(result, item)};
  }
  Table table = map<2>(type.shape, type.item, {input_of(a), input_of(b)}, [op](const Rowwise& rows) {
    op == Op::remainder ? map_each<float, float>(rows, fmodf) : tile::simd().map(lanes_for(op), rows);
  });
  return value_of(settled(std::move(table), type), type);
}

void elementwise(const Call& call) {
  const Instruction& instruction = call.instruction;
  switch (instruction.op) {
    case Op::function:
      return call_function(call);
    case Op::select:
      return select(call);
    case Op::cast:
    case Op::bitcast:
      return cast(call);
    case Op::offset:
      return call.give(
          sum_of(call[0].value, scaled(call[1].value, instruction.integer, call.type().shape), call.type().shape));
    default:
      return call.give(binary(instruction.op, call[0], call[1], call.type()));
  }
}

}  // namespace foothill::triton

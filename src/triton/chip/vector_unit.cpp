#include "triton/chip/vector_unit.h"

#include <cmath>

#include "launch/launch.h"
#include "triton/chip/cycles.h"
#include "triton/ir/functions.h"

namespace foothill::triton {
namespace {

using enum DType;

constexpr double kDivideCycles = 3;

bool is_byte(DType item) { return item == int8 || item == uint8; }
bool is_long(DType item) { return is_integer(item) && item_bytes(item) == 8; }
// A mask takes a bit for each element.
int bits_in(DType item) { return item == boolean ? 1 : item_bits(item); }

Shape widest(std::initializer_list<Held> inputs) {
  Shape shape;
  for (const Held& input : inputs) {
    if (input.room == kNone) continue;
    if (shape.rank() == 0) shape = input.shape;
    for (int axis = 0; axis < shape.rank(); ++axis)
      shape = with_size(shape, axis, std::max(shape[axis], input.shape[axis]));
  }
  return shape;
}

}  // namespace

void VectorUnit::begin(Block& block, Id value, int line) {
  block_ = &block;
  value_ = value;
  line_ = line;
}

Index VectorUnit::bytes_of(const Held& held) const {
  const Index elements = held.shape.elements();
  const Index row = held.padding == Padding::none ? elements : held.padding == Padding::rows ? held.shape[-1] : 1;
  const Index blocks = (row * bits_in(held.item) + 8 * kBlockBytes - 1) / (8 * kBlockBytes);
  const Index bytes = elements / row * blocks * kBlockBytes;
  return static_cast<Index>(std::ceil(share_ * static_cast<double>(bytes)));
}

Held VectorUnit::fresh(DType item, const Shape& shape, Padding padding, bool from_start) {
  Held held{kNone, item, shape, shape[-1] > 1 ? padding : Padding::none};
  held.room = layout_.add({Space::unified, bytes_of(held), value_, line_}, from_start);
  return held;
}

Held VectorUnit::step(std::initializer_list<Held> inputs, DType item, bool in_place, double scratch, double cycles) {
  return step_to(widest(inputs), inputs, item, in_place, scratch, cycles);
}

Held VectorUnit::step_to(const Shape& shape, std::initializer_list<Held> inputs, DType item, bool in_place,
                         double scratch, double cycles) {
  layout_.next_step();
  Padding padding = Padding::none;
  for (const Held& input : inputs) {
    const bool passes_on = input.padding == Padding::rows || (!is_sparing_ && input.shape == shape && item != boolean);
    if (passes_on) padding = std::max(padding, input.padding);
  }
  const Held result = fresh(item, shape, padding);
  Index bytes = bytes_of(result);
  Index elements = shape.elements();
  bool is_scalar_code =
      is_long(item) && std::ranges::all_of(inputs, [](const Held& input) { return is_integer(input.item); });
  for (const Held& input : inputs) {
    if (input.room == kNone) continue;
    layout_.use(input.room);
    if (in_place && input.shape == shape && bits_in(input.item) >= bits_in(item))
      layout_[result.room].may_replace.push_back(input.room);
    bytes = std::max(bytes, bytes_of(input));
    elements = std::max(elements, input.shape.elements());
    is_scalar_code = (is_scalar_code && is_long(input.item)) || (is_long(input.item) && item == boolean);
  }
  for (auto rest = static_cast<Index>(scratch * static_cast<double>(bytes)); rest > 0; rest -= bytes)
    layout_.add({Space::unified, std::min(rest, bytes), value_, line_, true});
  const double lanes = share_ * static_cast<double>(elements);
  if (is_scalar_code && cycles > 0 && inputs.size() > 1) {
    block_->cycles.serial += kScalarElementCycles * lanes;
    block_->cycles.scalar += kScalarElementCycles * lanes;
  } else {
    block_->cycles.vector += kVectorStartCycles + cycles * std::ceil(static_cast<double>(bytes) / kVectorBytes);
  }
  block_->vector_ops += static_cast<double>(elements);
  return result;
}

void VectorUnit::consume(const Held& held) { layout_.use(held.room); }

Held VectorUnit::expand(const Held& held, const Shape& shape) {
  if (held.room != kNone && held.shape == shape) return held;
  if (held.room == kNone || held.item != boolean) return step_to(shape, {held}, held.item, false, 0);
  return step({step_to(shape, {step({held}, float16, false)}, float16, false, 0)}, boolean);
}

Held VectorUnit::cast(const Held& held, DType item) {
  const DType from = held.item;
  if (held.room == kNone || from == item ||
      (is_integer(from) && is_integer(item) && item_bytes(from) == item_bytes(item)))
    return {held.room, item, held.shape, held.padding, held.is_constant};
  if (item == boolean) return step({cast(held, is_byte(from) ? float16 : from == bfloat16 ? float32 : from)}, boolean);
  // There are no instructions between some types.
  if (is_byte(from) && item != float16) return cast(cast(held, float16), item);
  if (from == boolean && item != float16 && item != float32)
    return cast(cast(held, item_bytes(item) > 2 ? float32 : float16), item);
  if (is_byte(item) && from == float32) return cast(cast(held, int32), item);
  if (item != float32 && (from == bfloat16 || (from == float16 && !is_byte(item) && !is_sparing_)))
    return cast(cast(held, float32), item);
  if (from != float32 && item == bfloat16) return cast(cast(held, float32), item);
  // Keeping the low bits takes room.
  if (is_byte(item) && is_integer(from)) return step({held}, item, is_sparing_, is_sparing_ ? 0 : 2);
  return step({held}, item, is_sparing_ || !(is_integer(from) && is_integer(item)));
}

DType VectorUnit::computed_as(const Instruction& instruction, DType item) {
  const Op op = instruction.op;
  const bool is_bitwise = op >= Op::bit_and && op <= Op::multiply_high;
  const bool divides = op == Op::divide || op == Op::remainder;
  if (item == bfloat16) return op == Op::select ? item : float32;
  if (item == float16 && op == Op::function) return listed("abs relu sqrt exp", instruction.text) ? item : float32;
  if (item == float16) return op >= Op::reduce && instruction.combine == Op::add ? float32 : item;
  if (is_byte(item) && !is_bitwise) return op <= Op::remainder || op >= Op::reduce ? float32 : float16;
  return item_bytes(item) == 2 && divides ? float32 : item;
}

Held VectorUnit::compare(Op op, const Held& a, const Held& b, const Shape& shape) {
  if (is_integer(a.item) && !is_long(a.item) && op != Op::equal && op != Op::unequal) {
    const Held& kept = op == Op::less || op == Op::at_least ? a : b;
    return step({step({a, b}, a.item), expand(kept, shape)}, boolean);
  }
  const auto side = [&](const Held& held) {
    if (held.room == kNone && is_sparing_ && (!held.is_constant || !is_real(held.item))) return held;
    if (!held.is_constant) return expand(held, shape);
    return fresh(held.item, shape, std::min(std::max(a.padding, b.padding), Padding::rows), !is_sparing_);
  };
  const Held left = side(a);
  return step({left, side(b)}, boolean);
}

Held VectorUnit::binary(Op op, const Held& a, const Held& b) {
  const Shape shape = widest({a, b});
  const DType item = a.item;
  if (is_comparison(op)) return compare(op, a, b, shape);
  if (item == boolean) {
    const Held left = a.room == kNone ? a : expand(a, shape);
    return step({left, b.room == kNone ? b : expand(b, shape)}, item);
  }
  if (op == Op::divide)
    return step({a.room == kNone && is_real(item) ? expand(a, shape) : a, b}, item, true, 0, kDivideCycles);
  if (op == Op::remainder && is_real(item))
    return step({a, step({b, step({a, b}, item, true, 0, kDivideCycles)}, item)}, item);
  if (op == Op::remainder && b.room != kNone)
    return select(step({step({a, b}, item), b}, boolean), {}, step({a, b}, item));
  if (op == Op::bit_xor) return step({step({a, b}, item), step({a, b}, item)}, item);
  if (op == Op::multiply_high) return step({a, b}, item, false, 1, 4);
  if ((op != Op::maximum_number && op != Op::minimum_number) || !is_real(item)) return step({a, b}, item);
  const auto whole = [&](const Held& held) {
    return held.is_constant ? fresh(item, shape, Padding::none, !is_sparing_) : expand(held, shape);
  };
  const Held left = whole(a);
  const Held right = whole(b);
  const Held left_is_nan = step({left}, boolean);
  const Held right_is_nan = step({right}, boolean);
  const Held first = step({left_is_nan, b.room == kNone ? b : right, step({a, b}, item)}, item, false);
  return step({right_is_nan, a.room == kNone ? a : left, first}, item, false);
}

Held VectorUnit::function(const Function& function, const Held& a, const Held& b) {
  // Small whole powers become products.
  const bool may_be_simple = function.inputs == 2 && b.is_constant;
  if (function.scratch == 0 || may_be_simple) return step({a, b}, a.item, true, 0, function.cycles);
  return step({step({a, b}, a.item)}, a.item, true, function.scratch, function.cycles - 1);
}

Held VectorUnit::select(const Held& mask, const Held& yes, const Held& no) {
  const Shape shape = widest({mask, yes, no});
  const auto side = [&](const Held& held) { return held.room == kNone ? held : expand(held, shape); };
  const Held flags = side(mask);
  const Held first = side(yes);
  return step({flags, first, side(no)}, yes.room != kNone ? yes.item : no.item,
              is_long(yes.item) || mask.room == kNone);
}

Held VectorUnit::reduce(const Instruction& instruction, const Held& held, const Shape& result) {
  if (instruction.op == Op::scan) return step({held}, held.item, false, 0, 2);
  const bool is_along_rows = instruction.axis == held.shape.rank() - 1;
  const bool is_direct = held.shape.rank() == 1 && (instruction.combine != Op::add || is_integer(held.item));
  const Held reduced = step_to(result, {held}, held.item, false,
                               !is_along_rows ? (is_sparing_ ? 0.5 : 1)
                               : is_direct    ? 0
                                              : 0.5);
  if (instruction.op == Op::arg_reduce && is_real(held.item))  // it looks for NaN apart
    step_to(result, {step({step({held}, boolean)}, held.item, false)}, int32, false, 0);
  return reduced;
}

}  // namespace foothill::triton

#include "triton/run/symbolic.h"

#include <limits>

#include "launch/footprint.h"
#include "triton/run/integers.h"
#include "triton/run/rows.h"

namespace foothill::triton {
namespace {

// Only then is it worth keeping apart from the steps.
bool has_small_table(Operand operand) {
  return compact(operand.type.shape, operand.value.table.strides).elements() < operand.type.shape.elements();
}

bool is_cheap(Operand operand) { return !operand.value.has_table() || has_small_table(operand); }

Symbolic unless_it_wraps(Value value, const Type& type) {
  if (item_bytes(type.item) == 8 || fits(range_of({value, type}), type.item)) return value;
  return {};
}

// `offsets % length`, as kernels write it to stay in bounds, seldom wraps round.
Symbolic divided(Op op, Operand a, Index divisor) {
  const Range range = range_of(a);
  if (divisor <= 0 || range.least < 0 || !fits(range, DType::int64)) return {};
  if (divisor == 1) return op == Op::divide ? a.value : Value{};
  const Index quotient = static_cast<Index>(range.least) / divisor;
  if (quotient != static_cast<Index>(range.most) / divisor) return {};
  return op == Op::divide ? Value{.base = quotient} : sum_of(a.value, {.base = -quotient * divisor}, a.type.shape);
}

// Where first + step * index is below 0.
Value box_below_zero(Index first, Index step, int axis, const Shape& shape) {
  Value mask = mask_of(true, shape);
  if (step > 0) mask.to[axis] = std::clamp<Index>(-floor_div(first, step), 0, shape[axis]);
  if (step < 0) mask.from[axis] = std::clamp<Index>(floor_div(first, -step) + 1, 0, shape[axis]);
  return mask.from[axis] < mask.to[axis] ? mask : mask_of(false, shape);
}

Value both(const Value& a, const Value& b, const Shape& shape) {
  Value mask = mask_of(a.base != 0 && b.base != 0, shape);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    mask.from[axis] = std::max(a.from[axis], b.from[axis]);
    mask.to[axis] = std::min(a.to[axis], b.to[axis]);
    if (mask.base == 0 || mask.from[axis] >= mask.to[axis]) return mask_of(false, shape);
  }
  if (a.has_table() && b.has_table()) {
    mask.table = map<2>(shape, DType::boolean, {{{a.table, DType::boolean}, {b.table, DType::boolean}}},
                        [](const tile::Rowwise& rows) { tile::simd().map(tile::Simd::both, rows); });
  } else {
    mask.table = a.has_table() ? a.table : b.table;
  }
  return mask;
}

}  // namespace

Range range_of(Operand integer) {
  const auto& [value, type] = integer;
  Range range{value.base, value.base};
  for (int axis = 0; axis < type.shape.rank(); ++axis)
    (value.steps[axis] < 0 ? range.least : range.most) +=
        static_cast<__int128>(value.steps[axis]) * (type.shape[axis] - 1);
  if (!value.has_table()) return range;
  Index least = std::numeric_limits<Index>::max();
  Index most = std::numeric_limits<Index>::min();
  each_rows(compact(type.shape, value.table.strides), std::array{Side{&value.table, sizeof(Index)}},
            [&](const tile::Rowwise& p) {
              for (Index row = 0; row < p.rows; ++row) {
                for (Index at = 0; at < p.columns; ++at) {
                  const Index element =
                      static_cast<const Index*>(p.result.data)[row * p.result.row + at * p.result.step];
                  least = std::min(least, element);
                  most = std::max(most, element);
                }
              }
            });
  return {range.least + least, range.most + most};
}

bool fits(Range range, DType item) {
  const __int128 end = __int128{1} << std::min(63, 8 * item_bytes(item) - (is_signed(item) ? 1 : 0));
  return range.least >= (is_signed(item) ? -end : 0) && range.most < end;
}

Value sum_of(const Value& a, const Value& b, const Shape& shape) {
  Value sum{.base = tile::plus(a.base, b.base)};
  for (int axis = 0; axis < shape.rank(); ++axis) sum.steps[axis] = tile::plus(a.steps[axis], b.steps[axis]);
  if (a.has_table() && b.has_table()) {
    sum.table = map<2>(shape, DType::int64, {{{a.table, DType::int64}, {b.table, DType::int64}}},
                       [](const tile::Rowwise& rows) {
                         map_each<Index, Index>(rows, [](Index left, Index right) { return tile::plus(left, right); });
                       });
  } else if (a.has_table() || b.has_table()) {
    sum.table = a.has_table() ? a.table : b.table;
  }
  return sum;
}

Value scaled(const Value& value, Index factor, const Shape& shape) {
  Value product{.base = tile::times(value.base, factor)};
  for (int axis = 0; axis < shape.rank(); ++axis) product.steps[axis] = tile::times(value.steps[axis], factor);
  if (!value.has_table()) return product;
  product.table = map<1>(shape, DType::int64, {{{value.table, DType::int64}}}, [factor](const tile::Rowwise& rows) {
    map_each<Index, Index>(rows, [factor](Index element, Index) { return tile::times(element, factor); });
  });
  return product;
}

Symbolic combine_integers(Op op, Operand a, Operand b) {
  const Type& type = a.type;
  if (!is_cheap(a) || !is_cheap(b)) return {};
  if (op == Op::add) return unless_it_wraps(sum_of(a.value, b.value, type.shape), type);
  if (op == Op::subtract) return unless_it_wraps(sum_of(a.value, scaled(b.value, -1, type.shape), type.shape), type);
  if (op == Op::multiply && (is_uniform(a) || is_uniform(b))) {
    const Operand many = is_uniform(a) ? b : a;
    const Index factor = is_uniform(a) ? a.value.base : b.value.base;
    // A base that its steps or its table cancel could overflow even 64 bits.
    if (item_bytes(type.item) < 8 && !fits({many.value.base, many.value.base}, DType::int32)) return {};
    return unless_it_wraps(scaled(many.value, factor, type.shape), type);
  }
  if (a.value.has_table() || b.value.has_table()) return {};
  if ((op == Op::divide || op == Op::remainder) && is_uniform(b)) return divided(op, a, b.value.base);
  if (op < Op::maximum || op > Op::minimum_number) return {};
  const Range left = range_of(a);
  const Range right = range_of(b);
  if (!fits(left, type.item) || !fits(right, type.item) || (left.most > right.least && right.most > left.least))
    return {};
  return (left.most <= right.least) == (op == Op::minimum || op == Op::minimum_number) ? a.value : b.value;
}

Symbolic compare_integers(Op op, Operand a, Operand b) {
  const Shape& shape = a.type.shape;
  const auto is_moderate = [](Operand operand) {
    const Range range = range_of(operand);
    return fits({4 * range.least, 4 * range.most}, operand.type.item == DType::uint64 ? DType::uint64 : DType::int64);
  };
  if (a.value.has_table() || b.value.has_table() || !is_moderate(a) || !is_moderate(b)) return {};
  const bool is_turned = op == Op::greater || op == Op::at_least;
  Value difference = sum_of((is_turned ? b : a).value, scaled((is_turned ? a : b).value, -1, shape), shape);
  if (op == Op::at_most || op == Op::at_least) --difference.base;
  const Range range = range_of({difference, a.type});
  if (op == Op::equal || op == Op::unequal) {
    if (range.least > 0 || range.most < 0) return mask_of(op == Op::unequal, shape);
  } else if (range.least >= 0 || range.most < 0) {
    return mask_of(range.most < 0, shape);
  }
  const auto is_stepping = [](Index step) { return step != 0; };
  if (op == Op::unequal || std::ranges::count_if(difference.steps, is_stepping) != 1) return {};
  const auto axis = static_cast<int>(std::ranges::find_if(difference.steps, is_stepping) - difference.steps.begin());
  const Index step = difference.steps[axis];
  if (op != Op::equal) return box_below_zero(difference.base, step, axis, shape);
  return both(box_below_zero(difference.base - 1, step, axis, shape),
              box_below_zero(-difference.base - 1, -step, axis, shape), shape);
}

Symbolic combine_masks(Op op, Operand a, Operand b) {
  if (op == Op::bit_and) return both(a.value, b.value, a.type.shape);
  if (!is_uniform(a) && !is_uniform(b)) return {};
  const Value& fixed = is_uniform(a) ? a.value : b.value;
  if (fixed.base == 0) return is_uniform(a) ? b.value : a.value;
  return op == Op::bit_or ? Symbolic(fixed) : std::nullopt;
}

}  // namespace foothill::triton

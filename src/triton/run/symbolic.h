#pragma once

#include <optional>

#include "triton/run/value.h"

// Arithmetic on addresses and masks that does not expand them. Each gives nothing where the result has no such form.
namespace foothill::triton {

using Symbolic = std::optional<Value>;

// Of an integer's elements, before any wrapping. With a table they are bounds, which may not be reached.
struct Range {
  __int128 least;
  __int128 most;
};

Range range_of(Operand integer);
bool fits(Range range, DType item);

Symbolic combine_integers(Op op, Operand a, Operand b);
Symbolic compare_integers(Op op, Operand a, Operand b);
Symbolic combine_masks(Op op, Operand a, Operand b);

// These two wrap at 64 bits, and always succeed.
Value sum_of(const Value& a, const Value& b, const Shape& shape);
Value scaled(const Value& value, Index factor, const Shape& shape);

}  // namespace foothill::triton

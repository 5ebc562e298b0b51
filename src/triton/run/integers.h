#pragma once

#include "triton/run/value.h"

// Integer arithmetic as C has it, but that it wraps, and that no input stops the process.
namespace foothill::triton {

constexpr bool is_signed(DType item) {
  return among(item, dtypes(DType::int8, DType::int16, DType::int32, DType::int64));
}

// Its low bits, extended as the type has it.
constexpr Index wrapped(Index value, DType item) {
  const int rest = 64 - 8 * item_bytes(item);
  const std::uint64_t high = static_cast<std::uint64_t>(value) << rest;
  return is_signed(item) ? static_cast<Index>(high) >> rest : static_cast<Index>(high >> rest);
}

// Calls use(function), where the function does `op` on two lanes. Its result may need wrapping.
template <typename Number, typename Use>
auto with_operator_on(Op op, int bits, const Use& use) {
  constexpr Number kAllOnes = -1;
  const auto on = [&](auto function) {
    return use([function](Index a, Index b) { return static_cast<Index>(function(Number(a), Number(b))); });
  };
  switch (op) {
    case Op::add:
      return on([](Number a, Number b) { return tile::plus(a, b); });
    case Op::subtract:
      return on([](Number a, Number b) { return tile::minus(a, b); });
    case Op::multiply:
      return on([](Number a, Number b) { return tile::times(a, b); });
    case Op::divide:
      return on([](Number a, Number b) -> Number {
        return b == 0 ? kAllOnes : std::is_signed_v<Number> && b == kAllOnes ? tile::minus(0, a) : a / b;
      });
    case Op::remainder:
      return on([](Number a, Number b) { return b == 0 ? a : std::is_signed_v<Number> && b == kAllOnes ? 0 : a % b; });
    case Op::maximum:
    case Op::maximum_number:
      return on([](Number a, Number b) { return std::max(a, b); });
    case Op::minimum:
    case Op::minimum_number:
      return on([](Number a, Number b) { return std::min(a, b); });
    case Op::bit_and:
      return on([](Number a, Number b) { return a & b; });
    case Op::bit_or:
      return on([](Number a, Number b) { return a | b; });
    case Op::bit_xor:
      return on([](Number a, Number b) { return a ^ b; });
    case Op::shift_left:
      return on([](Number a, Number b) { return std::uint64_t(b) < 64 ? static_cast<std::uint64_t>(a) << b : 0; });
    case Op::shift_right:
      return on([](Number a, Number b) { return std::uint64_t(b) < 64 ? a >> b : a >> 63 >> 1; });
    case Op::multiply_high:
      return on([bits](Number a, Number b) {
        const std::uint64_t all = ~std::uint64_t{0} >> (64 - bits);
        return static_cast<unsigned __int128>(a & all) * (b & all) >> bits;
      });
    case Op::equal:
      return on([](Number a, Number b) { return a == b; });
    case Op::unequal:
      return on([](Number a, Number b) { return a != b; });
    case Op::less:
      return on([](Number a, Number b) { return a < b; });
    case Op::at_most:
      return on([](Number a, Number b) { return a <= b; });
    case Op::greater:
      return on([](Number a, Number b) { return a > b; });
    case Op::at_least:
      return on([](Number a, Number b) { return a >= b; });
    default:
      return on([](Number /*old*/, Number b) { return b; });
  }
}

template <typename Use>
auto with_operator(Op op, DType item, const Use& use) {
  return item == DType::uint64 ? with_operator_on<std::uint64_t>(op, 64, use)
                               : with_operator_on<Index>(op, 8 * item_bytes(item), use);
}

Index apply(Op op, DType item, Index a, Index b);

}  // namespace foothill::triton

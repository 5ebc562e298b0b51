#include <cmath>
#include <cstring>

#include "triton/run/compute.h"
#include "triton/run/integers.h"
#include "triton/run/rows.h"
#include "triton/run/symbolic.h"

namespace foothill::triton {
namespace {

using tile::Rounding;

// The 950's two kinds of fp8, from their bits.
float from_float8(Index bits, DType item) {
  const int places = item == DType::float8_e4m3fn ? 3 : 2;
  const int exponent = static_cast<int>(bits & 0x7f) >> places;
  const auto fraction = static_cast<float>(bits & ((1 << places) - 1));
  const int bias = places == 3 ? 7 : 15;
  float size = std::ldexp(fraction + (exponent > 0 ? float(1 << places) : 0), std::max(exponent, 1) - bias - places);
  if (places == 2 && exponent == 31) size = fraction == 0 ? HUGE_VALF : NAN;
  if ((bits & 0x7f) == 0x7f) size = NAN;
  return (bits & 0x80) != 0 ? -size : size;
}

// To the nearest, with ties to even; what is too large becomes the largest.
Index to_float8(float value, DType item) {
  const int places = item == DType::float8_e4m3fn ? 3 : 2;
  const Index sign = std::signbit(value) ? 0x80 : 0;
  if (std::isnan(value)) return sign | 0x7f;
  const int least = places == 3 ? -6 : -14;
  const float size = std::min(std::fabs(value), places == 3 ? 448.F : 57344.F);
  const int exponent = std::max(least, std::ilogb(size));
  return sign | (((exponent - least) << places) + std::lrint(std::ldexp(size, places - exponent)));
}

void convert(const void* from, DType from_item, void* to, DType item, Index count, bool is_clamped) {
  const auto* integers = static_cast<const Index*>(from);
  const auto* reals = static_cast<const float*>(from);
  if (among(item, kFloat8s)) {
    for (Index at = 0; at < count; ++at) static_cast<Index*>(to)[at] = to_float8(reals[at], item);
    return;
  }
  if (among(from_item, kFloat8s)) {
    for (Index at = 0; at < count; ++at) static_cast<float*>(to)[at] = from_float8(integers[at], from_item);
  } else if (from_item == DType::uint64 && is_real(item)) {
    for (Index at = 0; at < count; ++at) static_cast<float*>(to)[at] = static_cast<float>(std::uint64_t(integers[at]));
  } else if (is_real(item)) {
    tile::convert(from, from_item, to, item, count, is_clamped ? Rounding::truncate : Rounding::natural, false);
  } else {
    // The vector unit saturates from floats to 32 bits. Narrower integers keep the low bits of that.
    const bool saturates = is_clamped || (is_real(from_item) && item == DType::int32);
    tile::convert(from, from_item, to, item, count, Rounding::natural, saturates && is_integer(item));
  }
  tile::settle(to, count, item);
}

void reinterpret(const void* from, DType from_item, void* to, DType item, Index count) {
  const Table bytes = new_table({count}, DType::int64);
  tile::narrow(from, count, bytes.data, is_whole(from_item) ? bits_of(from_item) : from_item);
  tile::widen(bytes.data, is_whole(item) ? bits_of(item) : item, 1, count, to);
}

// Where the lanes need not change.
bool keeps(Operand from, DType item) {
  if (from.type.item == item || (is_real(from.type.item) && item == DType::float32)) return true;
  if (!is_integer(from.type.item) || !is_integer(item)) return false;
  if (item_bytes(item) > item_bytes(from.type.item) && (is_signed(item) || !is_signed(from.type.item))) return true;
  return !from.value.has_table() && fits(range_of(from), item) && fits(range_of(from), from.type.item);
}

}  // namespace

void cast(const Call& call) {
  const Operand from = call[0];
  const Type& type = call.type();
  const bool reinterprets = call.instruction.op == Op::bitcast;
  if (!reinterprets && keeps(from, type.item)) return call.give(from.value);
  Table table = table_of(from);
  const Shape own = compact(type.shape, table.strides);
  if (table.strides != packed_strides(own) || table.owner.is_none()) {
    Table contiguous = new_table(own, from.type.item);
    copy(table, contiguous, own, from.type.item);
    table = std::move(contiguous);
  }
  Table result = new_table(own, type.item);
  reinterprets
      ? reinterpret(table.data, from.type.item, result.data, type.item, own.elements())
      : convert(table.data, from.type.item, result.data, type.item, own.elements(), call.instruction.is_clamped);
  call.give(std::move(result));
}

}  // namespace foothill::triton

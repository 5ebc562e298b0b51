#include "tile/run/numbers.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace foothill::tile {
namespace {

constexpr bool is_signed(DType item) {
  return among(item, dtypes(DType::int4, DType::int8, DType::int16, DType::int32, DType::int64));
}

// Calls visit(T{}) with the type that stores an integer or a bool.
template <typename Visit>
void with_storage(DType item, Visit visit) {
  switch (item_bytes(item)) {
    case 1:
      return is_signed(item) ? visit(std::int8_t{}) : visit(std::uint8_t{});
    case 2:
      return is_signed(item) ? visit(std::int16_t{}) : visit(std::uint16_t{});
    case 4:
      return is_signed(item) ? visit(std::int32_t{}) : visit(std::uint32_t{});
    default:
      return visit(Index{});
  }
}

// The bits that a type of fewer than 64 keeps, and that of its sign.
std::pair<Index, Index> wrapping(DType item) {
  return {(Index{1} << item_bits(item)) - 1, is_signed(item) ? Index{1} << (item_bits(item) - 1) : 0};
}

void saturate_integers(Index* values, Index count, DType item) {
  const int bits = std::min(63, item_bits(item) - (is_signed(item) ? 1 : 0));
  const auto most = static_cast<Index>((std::uint64_t{1} << bits) - 1);
  const Index least = is_signed(item) ? -most - 1 : 0;
  for (Index at = 0; at < count; ++at) values[at] = std::clamp(values[at], least, most);
}

template <typename Real>
Index truncated(Real value) {
  if (std::fabs(value) < Real{0x1p63}) return static_cast<Index>(value);
  return value > 0 ? std::numeric_limits<Index>::max() : value < 0 ? std::numeric_limits<Index>::min() : 0;
}

// An integer as a float of so many significant bits. The rounding is not to the nearest even value.
float rounded(Index value, int bits, Rounding rounding) {
  const std::uint64_t size = value < 0 ? 0 - static_cast<std::uint64_t>(value) : value;
  if (size >> bits == 0) return static_cast<float>(value);
  const std::uint64_t unit = std::bit_floor(size) >> (bits - 1);
  const bool outwards = rounding == (value < 0 ? Rounding::floor : Rounding::ceil);
  const std::uint64_t added = rounding == Rounding::nearest_away ? unit / 2 : outwards ? unit - 1 : 0;
  return std::copysign(static_cast<float>((size + added) & ~(unit - 1)), static_cast<float>(value));
}

void reals_to_integers(const float* from, Index* to, Index count, Rounding rounding) {
  constexpr Index kRun = 256;
  std::array<float, kRun> whole;
  for (Index first = 0; first < count; first += kRun) {
    const Index run = std::min(kRun, count - first);
    simd().round(from + first, run, whole.data(), DType::int64, rounding);
    for (Index at = 0; at < run; ++at) to[first + at] = truncated(whole[at]);
  }
}

void integers_to_reals(const Index* from, float* to, DType item, Index count, Rounding rounding) {
  if (rounding == Rounding::nearest_even) {
    for (Index at = 0; at < count; ++at) to[at] = static_cast<float>(from[at]);
    return;
  }
  const int bits = item == DType::float16 ? 11 : item == DType::bfloat16 ? 8 : 24;
  for (Index at = 0; at < count; ++at) to[at] = rounded(from[at], bits, rounding);
  if (item == DType::float16) simd().round(to, count, to, item, rounding);  // which minds its range
}

template <typename In, typename Out, typename Function>
void map_each(const Rowwise& p, Function function) {
  const auto [left, right, unused] = p.inputs;
  const Index columns = p.columns;
  for (Index row = 0; row < p.rows; ++row) {
    const In* a = static_cast<const In*>(left.data) + row * left.row;
    const In* b = static_cast<const In*>(right.data) + row * right.row;
    Out* to = static_cast<Out*>(p.result.data) + row * p.result.row;
    for (Index at = 0; at < columns; ++at) to[at] = static_cast<Out>(function(a[at * left.step], b[at * right.step]));
  }
}

// Each of these functions gets a loop of its own, without a call in it.
template <auto kFirst, auto... kOthers>
void map_integers(const Rowwise& p, Index (*function)(Index, Index)) {
  if (function == kFirst) return map_each<Index, Index>(p, [](Index a, Index b) { return kFirst(a, b); });
  if constexpr (sizeof...(kOthers) > 0) return map_integers<kOthers...>(p, function);
  map_each<Index, Index>(p, function);
}

// For integers, a function that only floats have.
Index through_reals(const Op& op, Index a, Index b) {
  auto left = static_cast<float>(a);
  auto right = static_cast<float>(b);
  if (op.real != nullptr) return truncated(op.real(left, right));
  float result = 0;
  simd().map(op.simd, {{&result}, {{{&left}, {&right}}}, 1, 1});
  return truncated(result);
}

void select_integers(const Rowwise& p) {
  for (Index row = 0; row < p.rows; ++row) {
    for (Index column = 0; column < p.columns; ++column) {
      const Lane& test = p.inputs[0];
      const Lane& side =
          p.inputs[static_cast<const float*>(test.data)[row * test.row + column * test.step] != 0 ? 1 : 2];
      static_cast<Index*>(p.result.data)[row * p.result.row + column] =
          static_cast<const Index*>(side.data)[row * side.row + column * side.step];
    }
  }
}

}  // namespace

void map_lanes(const Op& op, DType from, DType to, const Rowwise& p) {
  if (op.simd == Simd::select && is_integer(to)) return select_integers(p);
  if (!is_integer(from)) return op.simd != Simd::none ? simd().map(op.simd, p) : map_each<float, float>(p, op.real);
  if (op.integer == nullptr)
    return map_each<Index, Index>(p, [&](Index a, Index b) { return through_reals(op, a, b); });
  is_integer(to) ? map_integers<plus, minus, times, larger, smaller>(p, op.integer)
                 : map_each<Index, float>(p, op.integer);
}

void widen(const char* from, DType item, Index stride, Index count, void* lanes) {
  auto* reals = static_cast<float*>(lanes);
  if (among(item, kFloats)) {
    if (stride == 1) return simd().widen(from, item, count, reals);
    constexpr Index kRun = 256;
    std::array<char, kRun * sizeof(float)> packed;
    const Index bytes = item_bytes(item);
    for (Index first = 0; first < count; first += kRun) {
      const Index run = std::min(kRun, count - first);
      for (Index at = 0; at < run; ++at) {
        const char* source = from + (first + at) * stride * bytes;
        bytes == 2 ? std::memcpy(&packed[at * 2], source, 2) : std::memcpy(&packed[at * 4], source, 4);
      }
      simd().widen(packed.data(), item, run, reals + first);
    }
  } else if (item == DType::boolean) {
    for (Index at = 0; at < count; ++at) reals[at] = from[at * stride] != 0 ? 1 : 0;
  } else {
    with_storage(item, [=]<typename Stored>(Stored value) {
      for (Index at = 0; at < count; ++at) {
        std::memcpy(&value, from + at * stride * Index{sizeof(Stored)}, sizeof(Stored));
        static_cast<Index*>(lanes)[at] = value;
      }
    });
  }
}

void narrow(const void* lanes, Index count, char* to, DType item) {
  const auto* reals = static_cast<const float*>(lanes);
  if (among(item, kFloats)) return simd().narrow(reals, count, to, item);
  if (item == DType::boolean) {
    for (Index at = 0; at < count; ++at) to[at] = reals[at] != 0 ? 1 : 0;
    return;
  }
  with_storage(item, [=]<typename Stored>(Stored value) {
    for (Index at = 0; at < count; ++at) {
      value = static_cast<Stored>(static_cast<const Index*>(lanes)[at]);
      std::memcpy(to + at * Index{sizeof(Stored)}, &value, sizeof(Stored));
    }
  });
}

void settle(void* lanes, Index count, DType item) {
  auto* reals = static_cast<float*>(lanes);
  if (item == DType::float16 || item == DType::bfloat16)
    return simd().round(reals, count, reals, item, Rounding::nearest_even);
  if (!is_integer(item) || item_bits(item) == 64) return;
  auto* integers = static_cast<Index*>(lanes);
  const auto [mask, sign] = wrapping(item);
  for (Index at = 0; at < count; ++at) integers[at] = ((integers[at] & mask) ^ sign) - sign;
}

void convert(const void* from, DType from_item, void* to, DType to_item, Index count, Rounding rounding,
             bool saturate) {
  const auto* reals = static_cast<const float*>(from);
  const auto* integers = static_cast<const Index*>(from);
  if (rounding == Rounding::natural ||
      (rounding == Rounding::odd && (from_item != DType::float32 || to_item != DType::float16))) {
    rounding = is_integer(to_item) ? Rounding::truncate : Rounding::nearest_even;
  }
  if (is_integer(to_item)) {
    auto* results = static_cast<Index*>(to);
    is_integer(from_item) ? void(std::copy_n(integers, count, results))
                          : reals_to_integers(reals, results, count, rounding);
    if (saturate) saturate_integers(results, count, to_item);
    return;
  }
  auto* results = static_cast<float*>(to);
  if (is_integer(from_item)) {
    integers_to_reals(integers, results, to_item, count, rounding);
  } else if (rounding == Rounding::nearest_even || (to_item == DType::float32 && from_item != DType::float32)) {
    std::copy_n(reals, count, results);
  } else {
    simd().round(reals, count, results, to_item, rounding);
  }
  if (to_item == DType::boolean) {
    for (Index at = 0; at < count; ++at) results[at] = results[at] != 0 ? 1 : 0;
  } else if (saturate && to_item != DType::float32) {
    const float most = to_item == DType::float16 ? kLargestHalf : 0x1.fep127F;
    for (Index at = 0; at < count; ++at) results[at] = std::clamp(results[at], -most, most);
  }
}

Index read_integer(const char* from, DType item) {
  Index result = 0;
  with_storage(item, [&](auto value) {
    std::memcpy(&value, from, sizeof(value));
    result = value;
  });
  return result;
}

void write_integer(char* to, DType item, Index value) {
  if (!is_integer(item)) return write_real(to, item, static_cast<double>(value));
  settle(&value, 1, item);
  narrow(&value, 1, to, item);
}

double read_real(const char* from, DType item) {
  if (!among(item, kFloats)) return static_cast<double>(read_integer(from, item));
  std::array<float, kWidestVector> lanes;
  item == DType::float32 ? void(std::memcpy(lanes.data(), from, sizeof(float))) : widen(from, item, 1, 1, lanes.data());
  return lanes[0];
}

void write_real(char* to, DType item, double value) {
  if (is_integer(item)) return write_integer(to, item, truncated(value));
  if (item == DType::float64) return void(std::memcpy(to, &value, sizeof(value)));
  const std::array<float, kWidestVector> lanes{static_cast<float>(value)};
  item == DType::float32 ? void(std::memcpy(to, lanes.data(), sizeof(float))) : narrow(lanes.data(), 1, to, item);
}

}  // namespace foothill::tile

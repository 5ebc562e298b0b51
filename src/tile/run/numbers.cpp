#include "tile/run/numbers.h"

#include <cmath>
#include <cstring>
#include <limits>

#include "tile/simd/lanes.h"

namespace foothill::tile {
namespace {

constexpr bool is_signed(Item item) { return item <= Item::int64; }

// Calls visit(T{}) with the type that stores an integer or a bool.
template <typename Visit>
void with_storage(Item item, Visit visit) {
  switch (bytes_of(item)) {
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

Index wrapped(Index value, Item item) {
  const int spare = 64 - bits_of(item);
  const std::uint64_t high = static_cast<std::uint64_t>(value) << spare;
  return is_signed(item) ? static_cast<Index>(high) >> spare : static_cast<Index>(high >> spare);
}

Index saturated(Index value, Item item) {
  if (bits_of(item) == 64) return is_signed(item) ? value : std::max<Index>(value, 0);
  const Index most = (Index{1} << (bits_of(item) - (is_signed(item) ? 1 : 0))) - 1;
  return std::clamp(value, is_signed(item) ? -most - 1 : 0, most);
}

Index truncated(double value) {
  if (std::fabs(value) < 0x1p63) return static_cast<Index>(value);
  return value > 0 ? std::numeric_limits<Index>::max() : value < 0 ? std::numeric_limits<Index>::min() : 0;
}

double whole(double value, Rounding rounding) {
  constexpr double kRounder = 0x1.8p52;
  switch (rounding) {
    case Rounding::nearest_away:
      return std::round(value);
    case Rounding::floor:
      return std::floor(value);
    case Rounding::ceil:
      return std::ceil(value);
    case Rounding::truncate:
      return std::trunc(value);
    case Rounding::odd:
      return std::fmod(std::floor(value), 2) != 0 ? std::floor(value) : std::ceil(value);
    default:
      return std::fabs(value) < 0x1p51 ? std::copysign(value + kRounder - kRounder, value) : std::nearbyint(value);
  }
}

double largest(Item item) { return item == Item::fp16 ? 65504 : item == Item::bf16 ? 0x1.fep127 : 0x1.fffffep127; }

// The nearest value of a floating type, in the given direction.
float rounded(double value, Item item, Rounding rounding) {
  if (value == 0 || !std::isfinite(value)) return static_cast<float>(value);
  const int fraction_bits = item == Item::fp16 ? 10 : item == Item::bf16 ? 7 : 23;
  const int unit = std::max(std::ilogb(value), item == Item::fp16 ? -14 : -126) - fraction_bits;
  const double result = std::ldexp(whole(std::ldexp(value, -unit), rounding), unit);
  if (std::fabs(result) <= largest(item)) return static_cast<float>(result);
  const bool inwards = rounding == Rounding::truncate || rounding == Rounding::odd ||
                       rounding == (value > 0 ? Rounding::floor : Rounding::ceil);
  return static_cast<float>(std::copysign(inwards ? largest(item) : HUGE_VAL, value));
}

template <typename From>
void convert_to_real(const From* from, float* to, Item item, Index count, Rounding rounding, bool saturate) {
  if (item == Item::boolean) {
    for (Index at = 0; at < count; ++at) to[at] = from[at] != 0 ? 1 : 0;
    return;
  }
  if (rounding != Rounding::nearest_even) {
    for (Index at = 0; at < count; ++at) to[at] = rounded(static_cast<double>(from[at]), item, rounding);
  } else if (std::is_same_v<From, float>) {
    std::memcpy(to, from, count * sizeof(float));
  } else {
    for (Index at = 0; at < count; ++at) to[at] = static_cast<float>(from[at]);
  }
  const auto most = static_cast<float>(largest(item));
  for (Index at = 0; saturate && item != Item::fp32 && at < count; ++at) to[at] = std::clamp(to[at], -most, most);
}

}  // namespace

void widen(const char* from, Item item, Index stride, Index count, void* lanes) {
  auto* reals = static_cast<float*>(lanes);
  if (among(item, kFloats)) {
    if (stride == 1) return simd().widen(from, item, count, reals);
    constexpr Index kRun = 256;
    std::array<char, kRun * sizeof(float)> packed;
    const Index bytes = bytes_of(item);
    for (Index first = 0; first < count; first += kRun) {
      const Index run = std::min(kRun, count - first);
      for (Index at = 0; at < run; ++at) {
        const char* source = from + (first + at) * stride * bytes;
        bytes == 2 ? std::memcpy(&packed[at * 2], source, 2) : std::memcpy(&packed[at * 4], source, 4);
      }
      simd().widen(packed.data(), item, run, reals + first);
    }
  } else if (item == Item::boolean) {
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

void narrow(const void* lanes, Index count, char* to, Item item) {
  const auto* reals = static_cast<const float*>(lanes);
  if (among(item, kFloats)) return simd().narrow(reals, count, to, item);
  if (item == Item::boolean) {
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

void settle(void* lanes, Index count, Item item) {
  if (item == Item::fp16 || item == Item::bf16) return simd().round(static_cast<float*>(lanes), count, item);
  if (!is_integer(item)) return;
  auto* integers = static_cast<Index*>(lanes);
  for (Index at = 0; at < count; ++at) integers[at] = wrapped(integers[at], item);
}

void convert(const void* from, Item from_item, void* to, Item to_item, Index count, Rounding rounding, bool saturate) {
  const auto* reals = static_cast<const float*>(from);
  const auto* integers = static_cast<const Index*>(from);
  if (rounding == Rounding::natural ||
      (rounding == Rounding::odd && (from_item != Item::fp32 || to_item != Item::fp16))) {
    rounding = is_integer(to_item) ? Rounding::truncate : Rounding::nearest_even;
  }
  if (is_integer(to_item)) {
    auto* results = static_cast<Index*>(to);
    for (Index at = 0; at < count; ++at) {
      const Index value = is_integer(from_item)            ? integers[at]
                          : rounding == Rounding::truncate ? truncated(reals[at])
                                                           : truncated(whole(reals[at], rounding));
      results[at] = saturate ? saturated(value, to_item) : value;
    }
  } else if (is_integer(from_item)) {
    convert_to_real(integers, static_cast<float*>(to), to_item, count, rounding, saturate);
  } else if (from_item == Item::fp32 && to_item == Item::fp32 && rounding != Rounding::nearest_even) {
    for (Index at = 0; at < count; ++at) static_cast<float*>(to)[at] = static_cast<float>(whole(reals[at], rounding));
  } else {
    convert_to_real(reals, static_cast<float*>(to), to_item, count, rounding, saturate);
  }
}

Index read_integer(const char* from, Item item) {
  Index result = 0;
  with_storage(item, [&](auto value) {
    std::memcpy(&value, from, sizeof(value));
    result = value;
  });
  return result;
}

void write_integer(char* to, Item item, Index value) {
  if (!is_integer(item)) return write_real(to, item, static_cast<double>(value));
  const Index kept = wrapped(value, item);
  narrow(&kept, 1, to, item);
}

double read_real(const char* from, Item item) {
  if (!among(item, kFloats)) return static_cast<double>(read_integer(from, item));
  std::array<float, kWidestVector> lanes;
  item == Item::fp32 ? void(std::memcpy(lanes.data(), from, sizeof(float))) : widen(from, item, 1, 1, lanes.data());
  return lanes[0];
}

void write_real(char* to, Item item, double value) {
  if (is_integer(item)) return write_integer(to, item, truncated(value));
  if (item == Item::fp64) return void(std::memcpy(to, &value, sizeof(value)));
  const std::array<float, kWidestVector> lanes{static_cast<float>(value)};
  item == Item::fp32 ? void(std::memcpy(to, lanes.data(), sizeof(float))) : narrow(lanes.data(), 1, to, item);
}

}  // namespace foothill::tile

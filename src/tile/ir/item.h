#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>

namespace foothill::tile {

// The type of an element. The language has more of them than a launch tells apart.
enum class Item : std::uint8_t {
  int4,  // held one to a byte
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  boolean,
  fp16,
  bf16,
  fp32,
  // The rest can only be moved.
  fp64,
  fp8,
  fp8e4m3,
  fp8e5m2,
  fp8e8m0,
  hf8,
};

using Items = std::uint32_t;

template <typename... Each>
constexpr Items items(Each... each) {
  return ((1U << static_cast<unsigned>(each)) | ...);
}

inline constexpr Items kFloats = items(Item::fp16, Item::bf16, Item::fp32);
inline constexpr Items kIntegers = items(Item::boolean) - 1;
inline constexpr Items kNumbers = kFloats | kIntegers;
inline constexpr Items kAnyItem = 2 * items(Item::hf8) - 1;

constexpr bool among(Item item, Items set) { return (items(item) & set) != 0; }

constexpr int bytes_of(Item item) {
  if (among(item, items(Item::int32, Item::uint32, Item::fp32))) return 4;
  if (among(item, items(Item::int16, Item::uint16, Item::fp16, Item::bf16))) return 2;
  return among(item, items(Item::int64, Item::uint64, Item::fp64)) ? 8 : 1;
}

constexpr int bits_of(Item item) { return item == Item::int4 ? 4 : 8 * bytes_of(item); }

std::string_view name(Item item);  // "DT_FP16"
std::string names(Items set);
// Throws std::invalid_argument for a type that the device lacks.
Item item_named(std::string_view name);

std::ostream& operator<<(std::ostream& out, Item item);

}  // namespace foothill::tile

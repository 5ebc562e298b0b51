#pragma once

#include <cstdint>

#include "tile/simd/lanes.h"

// Elements in memory, and the two forms that arithmetic sees: int64 for integers, and fp32 for the rest.
namespace foothill::tile {

constexpr bool is_integer(Item item) { return among(item, kIntegers); }
constexpr Index lane_bytes(Item item) { return is_integer(item) ? 8 : 4; }

// Both may touch the lanes up to the end of the last vector.
void widen(const char* from, Item item, Index stride, Index count, void* lanes);
void narrow(const void* lanes, Index count, char* to, Item item);

// Leaves only what the type can hold: floats round to nearest, and integers keep their low bits.
void settle(void* lanes, Index count, Item item);

void convert(const void* from, Item from_item, void* to, Item to_item, Index count, Rounding rounding, bool saturate);

// One element at a time.
Index read_integer(const char* from, Item item);
void write_integer(char* to, Item item, Index value);
double read_real(const char* from, Item item);
void write_real(char* to, Item item, double value);

}  // namespace foothill::tile

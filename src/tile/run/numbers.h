#pragma once

#include <cstdint>

#include "tile/simd/lanes.h"

// Elements in memory, and the two forms that arithmetic sees: int64 for integers, and fp32 for the rest.
namespace foothill::tile {

constexpr Index lane_bytes(DType item) { return is_integer(item) ? 8 : 4; }

// Integer arithmetic wraps.
constexpr Index plus(Index a, Index b) { return static_cast<Index>(static_cast<std::uint64_t>(a) + b); }
constexpr Index minus(Index a, Index b) { return static_cast<Index>(static_cast<std::uint64_t>(a) - b); }
constexpr Index times(Index a, Index b) { return static_cast<Index>(static_cast<std::uint64_t>(a) * b); }
constexpr Index larger(Index a, Index b) { return std::max(a, b); }
constexpr Index smaller(Index a, Index b) { return std::min(a, b); }

// An elementwise operator other than a cast, from lanes of one type to those of another.
void map_lanes(const Op& op, DType from, DType to, const Rowwise& p);

// Both may touch the lanes up to the end of the last vector.
void widen(const char* from, DType item, Index stride, Index count, void* lanes);
void narrow(const void* lanes, Index count, char* to, DType item);

// Leaves only what the type can hold: floats round to nearest, and integers keep their low bits.
void settle(void* lanes, Index count, DType item);

void convert(const void* from, DType from_item, void* to, DType to_item, Index count, Rounding rounding, bool saturate);

// One element at a time.
Index read_integer(const char* from, DType item);
void write_integer(char* to, DType item, Index value);
double read_real(const char* from, DType item);
void write_real(char* to, DType item, double value);

}  // namespace foothill::tile

// LaneKernels, written once. An instruction set includes this inside its own namespace, after what
// kernels/simd/generic-inl.h shows that it must supply.

#include "kernels/simd/vector-inl.h"

inline Floats magnitude(Floats x) { return Floats(Words(x) & 0x7fffffffU); }
inline Floats with_sign(Floats size, Floats x) { return Floats(Words(size) | (Words(x) & 0x80000000U)); }

template <Rounding kRounding>
inline Floats whole(Floats x) {
  constexpr float kWholeFrom = 0x1p23F;
  const Floats size = magnitude(x);
  const Floats nearest = size < kWholeFrom ? size + kWholeFrom - kWholeFrom : size;
  const Floats down = nearest > size ? nearest - 1 : nearest;
  const Floats up = nearest < size ? nearest + 1 : nearest;
  if constexpr (kRounding == Rounding::nearest_even) return with_sign(nearest, x);
  if constexpr (kRounding == Rounding::nearest_away) return with_sign(size - down < 0.5F ? down : up, x);
  if constexpr (kRounding == Rounding::floor) return with_sign(x < 0 ? up : down, x);
  if constexpr (kRounding == Rounding::ceil) return with_sign(x < 0 ? down : up, x);
  if constexpr (kRounding == Rounding::truncate) return with_sign(down, x);
  if constexpr (kRounding == Rounding::odd) return with_sign((Words(down + kWholeFrom) & 1U) != 0 ? down : up, x);
}

// exp() over the whole range. Near either end a factor is left out, so that the product overflows, or is subnormal,
// when it should. Masked scores lie below all that, and stay on the quick path.
inline Floats full_exp(Floats x) {
  constexpr float kZeroBelow = -104;
  if (all_within(x < kZeroBelow ? Floats{} : magnitude(x), 87)) [[likely]]
    return exp(x);
  const Floats capped = x > 89.0F ? splat(89) : x;
  const Floats power = exp(x > 88.0F ? capped - 1 : x < -87.0F ? x + 32 : x);
  return power * (x > 88.0F ? splat(2.71828183F) : x < -87.0F ? splat(1.26641655e-14F) : splat(1));
}

// log((1 + s) / (1 - s)) is 2 (s + s^3 / 3 + ...), and s is small once the mantissa lies around 1.
inline Floats log(Floats x) {
  constexpr int kRootOfHalf = 0x3f3504f3;
  const Ints bits = Ints(Words(x < 0x1p-126F ? x * 0x1p24F : x) - std::uint32_t{kRootOfHalf});
  const Floats exponent = __builtin_convertvector(bits >> 23, Floats) - (x < 0x1p-126F ? splat(24) : Floats{});
  const Floats f = Floats((bits & 0x7fffff) + kRootOfHalf) - 1;
  const Floats s = f / (f + 2);
  const Floats z = s * s;
  const Floats rest = z * (2.0F / 3 + z * (2.0F / 5 + z * (2.0F / 7 + z * (2.0F / 9))));
  const Floats result = exponent * 0.693359375F + (f - s * (f - rest) - exponent * 2.12194440e-4F);
  const Floats unusual = x == 0 ? splat(-kInfinity) : x < 0 ? splat(std::numeric_limits<float>::quiet_NaN()) : x;
  return x > 0 ? (x < kInfinity ? result : x) : unusual;
}

// Near 0 the difference would cancel, so there it is Lambert's continued fraction.
inline Floats tanh(Floats x) {
  const Floats size = magnitude(x);
  const Floats z = x * x;
  const Floats power = exp(-2 * size);
  const Floats above = size < 1 ? size * (10395 + z * (1260 + z * 21)) : 1 - power;
  return with_sign(above / (size < 1 ? 10395 + z * (4725 + z * (210 + z)) : 1 + power), x);
}

template <Simd kOp>
[[gnu::always_inline]] inline Floats apply(Floats a, Floats b, Floats c = Floats{}) {
  if constexpr (kOp == Simd::add) return a + b;
  if constexpr (kOp == Simd::subtract) return a - b;
  if constexpr (kOp == Simd::multiply) return a * b;
  if constexpr (kOp == Simd::divide) return a / b;
  if constexpr (kOp == Simd::equal) return a == b ? splat(1) : Floats{};
  if constexpr (kOp == Simd::unequal) return a != b ? splat(1) : Floats{};
  if constexpr (kOp == Simd::less) return a < b ? splat(1) : Floats{};
  if constexpr (kOp == Simd::at_most) return a <= b ? splat(1) : Floats{};
  if constexpr (kOp == Simd::greater) return a > b ? splat(1) : Floats{};
  if constexpr (kOp == Simd::at_least) return a >= b ? splat(1) : Floats{};
  if constexpr (kOp == Simd::both) return a != 0 ? (b != 0 ? splat(1) : Floats{}) : Floats{};
  if constexpr (kOp == Simd::is_zero) return a == 0 ? splat(1) : Floats{};
  if constexpr (kOp == Simd::exp) return full_exp(a);
  if constexpr (kOp == Simd::log) return log(a);
  if constexpr (kOp == Simd::tanh) return tanh(a);
  if constexpr (kOp == Simd::nearest) return whole<Rounding::nearest_even>(a);
  if constexpr (kOp == Simd::floor) return whole<Rounding::floor>(a);
  if constexpr (kOp == Simd::ceil) return whole<Rounding::ceil>(a);
  if constexpr (kOp == Simd::truncate) return whole<Rounding::truncate>(a);
  if constexpr (kOp == Simd::root) return square_root(a);
  if constexpr (kOp == Simd::inverse_root) return 1.0F / square_root(a);
  if constexpr (kOp == Simd::inverse) return 1.0F / a;
  if constexpr (kOp == Simd::negate) return -a;
  if constexpr (kOp == Simd::magnitude) return magnitude(a);
  if constexpr (kOp == Simd::rectify) return a < 0 ? Floats{} : a;
  if constexpr (kOp == Simd::select) return a != 0 ? b : c;
  if constexpr (kOp == Simd::maximum_number || kOp == Simd::minimum_number) {
    const Floats chosen = kOp == Simd::maximum_number ? (a > b ? a : b) : (a < b ? a : b);
    return b != b ? a : chosen;  // NOLINT(misc-redundant-expression)
  }
  if constexpr (kOp == Simd::maximum || kOp == Simd::minimum) {
    const Floats chosen = kOp == Simd::maximum ? (a > b ? a : b) : (a < b ? a : b);
    return a != a ? a : chosen;  // NOLINT(misc-redundant-expression): a NaN on either side wins
  }
}

template <Simd kOp>
inline void map_rows(const Rowwise& p) {
  constexpr int kInputs = kOp == Simd::select ? 3 : kOp >= Simd::exp ? 1 : 2;
  const Index columns = p.columns;
  auto [read, written] = p.ahead;
  for (Index row = 0; row < p.rows; ++row) {
    // An input that repeats is read, again and again, from a vector of its own.
    std::array<Floats, kInputs> repeated;
    std::array<const float*, 3> from{};
    std::array<Index, 3> step{};
#pragma GCC unroll 3
    for (int input = 0; input < kInputs; ++input) {
      const Lane& lane = p.inputs[input];
      const float* first = static_cast<const float*>(lane.data) + row * lane.row;
      repeated[input] = splat(*first);
      from[input] = lane.step != 0 ? first : reinterpret_cast<const float*>(&repeated[input]);
      step[input] = lane.step * kLanes;
    }
    float* to = static_cast<float*>(p.result.data) + row * p.result.row;
    std::array<Floats, 3> values{};
    Index at = 0;
#pragma GCC unroll 2
    for (; at + kLanes <= columns; at += kLanes) {
#pragma GCC unroll 3
      for (int input = 0; input < kInputs; ++input) {
        values[input] = load(from[input]);
        from[input] += step[input];
      }
      store(to + at, apply<kOp>(values[0], values[1], values[2]));
      if constexpr (is_slow(kOp)) {  // the chunk fills L1
        prefetch_to_l2(std::exchange(read.data, read.data + read.bytes * kLanes));
        prefetch_to_l2(std::exchange(written.data, written.data + written.bytes * kLanes));
      }
    }
    if (at == columns) continue;
#pragma GCC unroll 3
    for (int input = 0; input < kInputs; ++input) values[input] = load_leading(from[input], columns - at, 1);
    store_leading(to + at, columns - at, apply<kOp>(values[0], values[1], values[2]));
  }
}

// Leaves the fold of all lanes in the first.
template <Simd kOp, int kHalf = kLanes / 2, int... kLane>
[[gnu::always_inline]] inline float fold_lanes(Floats values, std::integer_sequence<int, kLane...> lanes) {
  values = apply<kOp>(values, shuffle<(kLane ^ kHalf)...>(values, values));
  if constexpr (kHalf > 1) return fold_lanes<kOp, kHalf / 2>(values, lanes);
  return values[0];
}

template <int kHalf = kLanes / 2, int... kLane>
[[gnu::always_inline]] inline float quick_max_of_lanes(Floats values, std::integer_sequence<int, kLane...> lanes) {
  values = quick_max(values, shuffle<(kLane ^ kHalf)...>(values, values));
  if constexpr (kHalf > 1) return quick_max_of_lanes<kHalf / 2>(values, lanes);
  return values[0];
}

// Minding NaN at each step takes three times as long, so a sum watches for one. False if it may have met one.
inline bool quick_peak(const float* from, Index columns, float* to) {
  std::array peaks{splat(-kInfinity), splat(-kInfinity)};
  std::array<Floats, 2> sums{};
  Index at = 0;
  for (; at + 2 * kLanes <= columns; at += 2 * kLanes) {
#pragma GCC unroll 2
    for (int part = 0; part < 2; ++part) {
      peaks[part] = quick_max(peaks[part], load(from + at + part * kLanes));
      sums[part] += load(from + at + part * kLanes);
    }
  }
  for (; at < columns; at += kLanes) {
    const Floats values = at + kLanes <= columns ? load(from + at) : load_leading(from + at, columns - at, -kInfinity);
    peaks[0] = quick_max(peaks[0], values);
    sums[0] += values;
  }
  *to = quick_max_of_lanes(quick_max(peaks[0], peaks[1]), std::make_integer_sequence<int, kLanes>());
  return all_within(sums[0] + sums[1], kInfinity);
}

template <Simd kOp>
inline void fold_rows(const Rowwise& p) {
  constexpr float kNeutral = kOp == Simd::add        ? 0
                             : kOp == Simd::multiply ? 1
                             : kOp == Simd::maximum  ? -kInfinity
                                                     : kInfinity;
  const Index columns = p.columns;
  for (Index row = 0; row < p.rows; ++row) {
    const float* from = static_cast<const float*>(p.inputs[0].data) + row * p.inputs[0].row;
    float* to = static_cast<float*>(p.result.data) + row * p.result.row;
    if (kOp == Simd::maximum && quick_peak(from, columns, to)) continue;
    std::array<Floats, 4> parts{splat(kNeutral), splat(kNeutral), splat(kNeutral), splat(kNeutral)};
    Index at = 0;
    for (; at + 4 * kLanes <= columns; at += 4 * kLanes) {
#pragma GCC unroll 4
      for (int part = 0; part < 4; ++part) parts[part] = apply<kOp>(parts[part], load(from + at + part * kLanes));
    }
    for (; at + kLanes <= columns; at += kLanes) parts[0] = apply<kOp>(parts[0], load(from + at));
    if (at < columns) parts[1] = apply<kOp>(parts[1], load_leading(from + at, columns - at, kNeutral));
    const Floats all = apply<kOp>(apply<kOp>(parts[0], parts[1]), apply<kOp>(parts[2], parts[3]));
    *to = fold_lanes<kOp>(all, std::make_integer_sequence<int, kLanes>());
  }
}

template <int... kAt>
inline void map_among(Simd op, const Rowwise& p, std::integer_sequence<int, kAt...> /*operators*/) {
  static constexpr std::array kRows{map_rows<static_cast<Simd>(kAt + 1)>...};
  kRows[static_cast<int>(op) - 1](p);
}

inline void map(Simd op, const Rowwise& p) {
  map_among(op, p, std::make_integer_sequence<int, static_cast<int>(Simd::select)>());
}

inline void fold(Simd op, const Rowwise& p) {
  using enum Simd;
  (op == add        ? fold_rows<add>
   : op == multiply ? fold_rows<multiply>
   : op == maximum  ? fold_rows<maximum>
                    : fold_rows<minimum>)(p);
}

inline void widen_row(const char* from, DType item, Index count, float* to) { load_row(from, item, count, to); }

inline void narrow_row(const float* from, Index count, char* to, DType item) { store_row(from, count, to, item); }

// To a whole number of the type's last place.
template <Rounding kRounding, DType kItem>
inline Floats round_to(Floats x) {
  constexpr bool kHalf = kItem == DType::float16;
  if constexpr (!among(kItem, kFloats)) return whole<kRounding>(x);
  if constexpr (kRounding == Rounding::nearest_even) {
    return kHalf ? from_fp16(to_fp16(x)) : Floats(round_to_bf16(x) & 0xffff0000U);
  }
  const float places = kHalf ? 0x1p10F : 0x1p7F;
  const Floats power = larger(Floats(Words(x) & 0x7f800000U), splat(kHalf ? 0x1p-14F : 0x1p-126F));
  Floats result = whole<kRounding>(x / power * places) * (1 / places) * power;
  constexpr bool kInwards = kRounding == Rounding::truncate || kRounding == Rounding::odd;
  if (kHalf && (kInwards || kRounding == Rounding::floor))
    result = result > kLargestHalf ? splat(kLargestHalf) : result;
  if (kHalf && (kInwards || kRounding == Rounding::ceil))
    result = result < -kLargestHalf ? splat(-kLargestHalf) : result;
  return power < kInfinity ? result : x;
}

template <Rounding kRounding, DType kItem>
inline void round_row_to(const float* from, Index count, float* to) {
  Index at = 0;
  for (; at + kLanes <= count; at += kLanes) store(to + at, round_to<kRounding, kItem>(load(from + at)));
  if (at < count)
    store_leading(to + at, count - at, round_to<kRounding, kItem>(load_leading(from + at, count - at, 0)));
}

template <Rounding kRounding>
inline void round_row_as(const float* from, Index count, float* to, DType item) {
  (item == DType::float16    ? round_row_to<kRounding, DType::float16>
   : item == DType::bfloat16 ? round_row_to<kRounding, DType::bfloat16>
                             : round_row_to<kRounding, DType::int64>)(from, count, to);
}

inline void round_row(const float* from, Index count, float* to, DType item, Rounding rounding) {
  using enum Rounding;
  static constexpr std::array kRows{round_row_as<nearest_even>, round_row_as<nearest_away>, round_row_as<floor>,
                                    round_row_as<ceil>,         round_row_as<truncate>,     round_row_as<odd>};
  kRows[static_cast<int>(rounding) - 1](from, count, to, item);
}

const LaneKernels kLaneKernels{map, fold, widen_row, narrow_row, round_row};

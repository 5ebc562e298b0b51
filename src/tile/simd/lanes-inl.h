// LaneKernels, written once. An instruction set includes this inside its own namespace, after its vector types,
// their conversions, square_root(), load_leading() and store_leading().

#include "kernels/simd/vector-inl.h"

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
  if constexpr (kOp == Simd::root) return square_root(a);
  if constexpr (kOp == Simd::inverse_root) return 1.0F / square_root(a);
  if constexpr (kOp == Simd::inverse) return 1.0F / a;
  if constexpr (kOp == Simd::negate) return -a;
  if constexpr (kOp == Simd::magnitude) return Floats(Words(a) & 0x7fffffffU);
  if constexpr (kOp == Simd::rectify) return a < 0 ? Floats{} : a;
  if constexpr (kOp == Simd::select) return a != 0 ? b : c;
  if constexpr (kOp == Simd::maximum || kOp == Simd::minimum) {
    const Floats chosen = kOp == Simd::maximum ? (a > b ? a : b) : (a < b ? a : b);
    return a != a ? a : chosen;  // NOLINT(misc-redundant-expression): a NaN on either side wins
  }
  if constexpr (kOp == Simd::exp) {
    // Past the range of exp(), one factor of e is left out, so that the product overflows when it should.
    const Floats capped = a > 89.0F ? splat(89) : a;
    const Floats power = exp(a > 88.0F ? capped - 1 : a);
    return a > 88.0F ? power * 2.71828183F : power;
  }
}

template <Simd kOp>
inline void map_rows(const Rowwise& p) {
  constexpr int kInputs = kOp == Simd::select ? 3 : kOp >= Simd::exp ? 1 : 2;
  const Index columns = p.columns;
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
  values = apply<kOp>(values, __builtin_shufflevector(values, values, (kLane ^ kHalf)...));
  if constexpr (kHalf > 1) return fold_lanes<kOp, kHalf / 2>(values, lanes);
  return values[0];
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
    std::array<Floats, 4> parts{splat(kNeutral), splat(kNeutral), splat(kNeutral), splat(kNeutral)};
    Index at = 0;
    for (; at + 4 * kLanes <= columns; at += 4 * kLanes) {
#pragma GCC unroll 4
      for (int part = 0; part < 4; ++part) parts[part] = apply<kOp>(parts[part], load(from + at + part * kLanes));
    }
    for (; at + kLanes <= columns; at += kLanes) parts[0] = apply<kOp>(parts[0], load(from + at));
    if (at < columns) parts[1] = apply<kOp>(parts[1], load_leading(from + at, columns - at, kNeutral));
    const Floats all = apply<kOp>(apply<kOp>(parts[0], parts[1]), apply<kOp>(parts[2], parts[3]));
    static_cast<float*>(p.result.data)[row * p.result.row] =
        fold_lanes<kOp>(all, std::make_integer_sequence<int, kLanes>());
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

constexpr DType dtype_of(Item item) {
  return item == Item::fp16 ? DType::float16 : item == Item::bf16 ? DType::bfloat16 : DType::float32;
}

inline void widen_row(const char* from, Item item, Index count, float* to) {
  load_row(from, dtype_of(item), count, to);
}

inline void narrow_row(const float* from, Index count, char* to, Item item) {
  store_row(from, count, to, dtype_of(item));
}

inline void round_row(float* values, Index count, Item item) {
  for (Index at = 0; at < count; at += kLanes) {
    const Floats exact = load(values + at);
    store(values + at, item == Item::fp16 ? from_fp16(to_fp16(exact)) : Floats(round_to_bf16(exact) & 0xffff0000U));
  }
}

const LaneKernels kLaneKernels{map, fold, widen_row, narrow_row, round_row};

// What an instruction set must supply, in plain vector arithmetic. It follows kLanes.

using Floats = Lanes<kLanes>::Floats;
using Ints = Lanes<kLanes>::Ints;
using Words = Lanes<kLanes>::Words;
using Halves = Lanes<kLanes>::Halves;

inline Words widen_bits(Halves bits) { return __builtin_convertvector(bits, Words); }

inline Floats from_fp16(Halves bits) {
  // Scaling by 2^112 moves the exponent's bias from 15 to 127, and normalises subnormals.
  const Words wide = widen_bits(bits);
  const Words magnitude = (wide & 0x7fffU) << 13U;
  const Words finite = Words(Floats(magnitude) * 0x1p112F);
  return Floats(((wide & 0x7c00U) == 0x7c00U ? magnitude | 0x7f800000U : finite) | (wide & 0x8000U) << 16U);
}

inline Halves to_fp16(Floats values) {
  const Words bits = Words(values) & 0x7fffffffU;
  // Adding 0.5 leaves a subnormal's rounded mantissa in the low bits.
  const Words subnormal = Words(Floats(bits) + 0.5F) - 0x3f000000U;
  const Words normal = (bits - 0x38000000U + 0xfffU + (bits >> 13U & 1U)) >> 13U;
  const Words special = bits > 0x7f800000U ? Words{} + 0x7e00U : Words{} + 0x7c00U;
  const Words magnitude = bits >= 0x47800000U ? special : bits < 0x38800000U ? subnormal : normal;
  return __builtin_convertvector(magnitude | (Words(values) >> 16U & 0x8000U), Halves);
}

// Each word of a and b is two int16s.
inline Ints dot_int16(Ints sums, Ints a, Ints b) {
  return sums + (Ints(Words(a) << 16U) >> 16) * (Ints(Words(b) << 16U) >> 16) + (a >> 16) * (b >> 16);
}

// Each word of a is four unsigned bytes, and of b four signed ones. Each half of the sums gets two products.
inline Ints dot_bytes(Ints sums, Ints a, Ints b) {
  using Signed = Lanes<kLanes>::Shorts;
  using Unsigned = Lanes<2 * kLanes>::Halves;
  const Unsigned low = (Unsigned(a) & 0xff) * Unsigned(Signed(Unsigned(b) << 8) >> 8);
  return Ints(Unsigned(sums) + low + (Unsigned(a) >> 8) * Unsigned(Signed(b) >> 8));
}

// Each word of a and b is two bf16s.
inline Floats dot_bf16(Floats sums, Words a, Words b) {
  return sums + Floats(a << 16U) * Floats(b << 16U) + Floats(a & 0xffff0000U) * Floats(b & 0xffff0000U);
}

// quick_max() may lose a NaN, and a NaN is not within any limit.
inline Floats square_root(Floats values) {
  for (int lane = 0; lane < kLanes; ++lane) values[lane] = std::sqrt(values[lane]);
  return values;
}
inline Floats quick_max(Floats a, Floats b) { return a > b ? a : b; }
inline bool all_within(Floats values, float most) {
  return values[0] <= most && values[1] <= most && values[2] <= most && values[3] <= most;
}
inline Floats load_leading(const float* from, std::int64_t count, float rest) {
  Floats values = rest - Floats{};
  std::memcpy(&values, from, count * sizeof(float));
  return values;
}
inline void store_leading(float* to, std::int64_t count, Floats values) {
  std::memcpy(to, &values, count * sizeof(float));
}

// Only called with 8 lanes.
Floats load_twice(const char* from, bool fp16);

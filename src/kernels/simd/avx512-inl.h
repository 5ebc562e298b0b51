// What the two AVX-512 instruction sets share.

constexpr int kLanes = 16;
constexpr int kTileVectors = 4;  // 6 x 4 sums, 4 operands and a broadcast fit the 32 registers

using Floats = Lanes<kLanes>::Floats;
using Ints = Lanes<kLanes>::Ints;
using Words = Lanes<kLanes>::Words;
using Halves = Lanes<kLanes>::Halves;

// The forms without a mask draw a false warning from g++ 12.
constexpr __mmask16 kAll = 0xffff;

inline Words widen_bits(Halves bits) { return Words(_mm512_maskz_cvtepu16_epi32(kAll, __m256i(bits))); }
inline Floats from_fp16(Halves bits) { return _mm512_maskz_cvtph_ps(kAll, __m256i(bits)); }
inline Halves to_fp16(Floats values) { return Halves(_mm512_maskz_cvtps_ph(kAll, values, _MM_FROUND_TO_NEAREST_INT)); }
inline Ints dot_bytes(Ints sums, Ints a, Ints b) {
  return Ints(_mm512_add_epi16(__m512i(sums), _mm512_maddubs_epi16(__m512i(a), __m512i(b))));
}
inline Floats square_root(Floats values) { return _mm512_maskz_sqrt_ps(kAll, values); }
inline Floats quick_max(Floats a, Floats b) { return _mm512_maskz_max_ps(kAll, a, b); }
inline bool all_within(Floats values, float most) {
  return _mm512_cmp_ps_mask(values, _mm512_set1_ps(most), _CMP_NLE_UQ) == 0;
}
inline __mmask16 leading(std::int64_t count) { return static_cast<__mmask16>((1U << count) - 1); }
inline Floats load_leading(const float* from, std::int64_t count, float rest) {
  return _mm512_mask_loadu_ps(_mm512_set1_ps(rest), leading(count), from);
}
inline void store_leading(float* to, std::int64_t count, Floats values) {
  _mm512_mask_storeu_ps(to, leading(count), values);
}

// Only called with 8 lanes.
Floats load_twice(const char* from, bool fp16);

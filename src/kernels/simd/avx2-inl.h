// What generic-inl.h has, in AVX2.

constexpr int kLanes = 8;

using Floats = Lanes<kLanes>::Floats;
using Ints = Lanes<kLanes>::Ints;
using Words = Lanes<kLanes>::Words;
using Halves = Lanes<kLanes>::Halves;

inline Words widen_bits(Halves bits) { return Words(_mm256_cvtepu16_epi32(__m128i(bits))); }
inline Floats from_fp16(Halves bits) { return _mm256_cvtph_ps(__m128i(bits)); }
inline Halves to_fp16(Floats values) { return Halves(_mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT)); }
inline Ints dot_int16(Ints sums, Ints a, Ints b) { return sums + Ints(_mm256_madd_epi16(__m256i(a), __m256i(b))); }
inline Ints dot_bytes(Ints sums, Ints a, Ints b) {
  return Ints(_mm256_add_epi16(__m256i(sums), _mm256_maddubs_epi16(__m256i(a), __m256i(b))));
}
// Half a vector of words, or of fp16 that is widened, in both halves.
inline Floats load_twice(const char* from, bool fp16) {
  if (fp16) return _mm256_cvtph_ps(_mm_broadcastq_epi64(_mm_loadu_si64(from)));
  return _mm256_broadcast_ps(reinterpret_cast<const __m128*>(from));
}
inline Floats square_root(Floats values) { return _mm256_sqrt_ps(values); }
inline Floats quick_max(Floats a, Floats b) { return _mm256_max_ps(a, b); }
inline bool all_within(Floats values, float most) {
  return _mm256_movemask_ps(_mm256_cmp_ps(values, _mm256_set1_ps(most), _CMP_NLE_UQ)) == 0;
}
inline Ints leading(std::int64_t count) { return Ints{0, 1, 2, 3, 4, 5, 6, 7} < static_cast<int>(count); }
inline Floats load_leading(const float* from, std::int64_t count, float rest) {
  return leading(count) ? Floats(_mm256_maskload_ps(from, __m256i(leading(count)))) : rest - Floats{};
}
inline void store_leading(float* to, std::int64_t count, Floats values) {
  _mm256_maskstore_ps(to, __m256i(leading(count)), values);
}

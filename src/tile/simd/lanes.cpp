#include "tile/simd/lanes.h"

#include "kernels/simd/prelude.h"

namespace foothill::tile {

namespace portable {
constexpr int kLanes = 4;
#include "kernels/simd/generic-inl.h"

inline Floats square_root(Floats values) {
  for (int lane = 0; lane < kLanes; ++lane) values[lane] = std::sqrt(values[lane]);
  return values;
}
inline Floats quick_max(Floats a, Floats b) { return a > b ? a : b; }
inline bool all_within(Floats values, float most) {
  return values[0] <= most && values[1] <= most && values[2] <= most && values[3] <= most;
}
inline Floats load_leading(const float* from, Index count, float rest) {
  Floats values = rest - Floats{};
  std::memcpy(&values, from, count * sizeof(float));
  return values;
}
inline void store_leading(float* to, Index count, Floats values) { std::memcpy(to, &values, count * sizeof(float)); }

#include "tile/simd/lanes-inl.h"
}  // namespace portable

#ifdef __x86_64__
FOOTHILL_BEGIN_TARGET("avx2,fma,f16c")
namespace avx2 {
constexpr int kLanes = 8;
using Floats = Lanes<kLanes>::Floats;
using Ints = Lanes<kLanes>::Ints;
using Words = Lanes<kLanes>::Words;
using Halves = Lanes<kLanes>::Halves;

inline Words widen_bits(Halves bits) { return Words(_mm256_cvtepu16_epi32(__m128i(bits))); }
inline Floats from_fp16(Halves bits) { return _mm256_cvtph_ps(__m128i(bits)); }
inline Halves to_fp16(Floats values) { return Halves(_mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT)); }
inline Floats square_root(Floats values) { return _mm256_sqrt_ps(values); }
inline Floats quick_max(Floats a, Floats b) { return _mm256_max_ps(a, b); }
inline bool all_within(Floats values, float most) {
  return _mm256_movemask_ps(_mm256_cmp_ps(values, _mm256_set1_ps(most), _CMP_NLE_UQ)) == 0;
}
inline Ints leading(Index count) { return Ints{0, 1, 2, 3, 4, 5, 6, 7} < static_cast<int>(count); }
inline Floats load_leading(const float* from, Index count, float rest) {
  return leading(count) ? Floats(_mm256_maskload_ps(from, __m256i(leading(count)))) : rest - Floats{};
}
inline void store_leading(float* to, Index count, Floats values) {
  _mm256_maskstore_ps(to, __m256i(leading(count)), values);
}

#include "tile/simd/lanes-inl.h"
}  // namespace avx2
FOOTHILL_END_TARGET

FOOTHILL_BEGIN_TARGET("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl")
namespace avx512 {
constexpr int kLanes = 16;
using Floats = Lanes<kLanes>::Floats;
using Ints = Lanes<kLanes>::Ints;
using Words = Lanes<kLanes>::Words;
using Halves = Lanes<kLanes>::Halves;

// The forms without a mask draw a false warning from g++ 12.
constexpr __mmask16 kAll = 0xffff;

inline Words widen_bits(Halves bits) { return Words(_mm512_maskz_cvtepu16_epi32(kAll, __m256i(bits))); }
inline Floats from_fp16(Halves bits) { return _mm512_maskz_cvtph_ps(kAll, __m256i(bits)); }
inline Halves to_fp16(Floats values) { return Halves(_mm512_maskz_cvtps_ph(kAll, values, _MM_FROUND_TO_NEAREST_INT)); }
inline Floats square_root(Floats values) { return _mm512_maskz_sqrt_ps(kAll, values); }
inline Floats quick_max(Floats a, Floats b) { return _mm512_maskz_max_ps(kAll, a, b); }
inline bool all_within(Floats values, float most) {
  return _mm512_cmp_ps_mask(values, _mm512_set1_ps(most), _CMP_NLE_UQ) == 0;
}
inline __mmask16 leading(Index count) { return static_cast<__mmask16>((1U << count) - 1); }
inline Floats load_leading(const float* from, Index count, float rest) {
  return _mm512_mask_loadu_ps(_mm512_set1_ps(rest), leading(count), from);
}
inline void store_leading(float* to, Index count, Floats values) { _mm512_mask_storeu_ps(to, leading(count), values); }

#include "tile/simd/lanes-inl.h"
}  // namespace avx512
FOOTHILL_END_TARGET
#endif

const LaneKernels& simd() {
  static const LaneKernels& chosen = []() -> const LaneKernels& {
#ifdef __x86_64__
    if (kernels().name.starts_with("avx512")) return avx512::kLaneKernels;
    if (kernels().name == "avx2") return avx2::kLaneKernels;
#endif
    return portable::kLaneKernels;
  }();
  return chosen;
}

}  // namespace foothill::tile

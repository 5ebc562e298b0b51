#include "kernels/simd/prelude.h"

#ifdef __x86_64__
FOOTHILL_BEGIN_TARGET("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,avx512bf16")
namespace foothill::avx512 {

constexpr std::string_view kName = "avx512";
constexpr int kLanes = 16;
constexpr int kTileVectors = 4;  // 6 x 4 sums, 4 operands and a broadcast fit the 32 registers
constexpr bool kFastBf16 = true;

using Floats = Lanes<kLanes>::Floats;
using Ints = Lanes<kLanes>::Ints;
using Words = Lanes<kLanes>::Words;
using Halves = Lanes<kLanes>::Halves;

// The forms without a mask draw a false warning from g++ 12.
constexpr __mmask16 kAll = 0xffff;

inline Words widen_bits(Halves bits) { return Words(_mm512_maskz_cvtepu16_epi32(kAll, __m256i(bits))); }
inline Floats from_fp16(Halves bits) { return _mm512_maskz_cvtph_ps(kAll, __m256i(bits)); }
inline Halves to_fp16(Floats values) { return Halves(_mm512_maskz_cvtps_ph(kAll, values, _MM_FROUND_TO_NEAREST_INT)); }
inline Ints dot_int16(Ints sums, Ints a, Ints b) {
  return Ints(_mm512_dpwssd_epi32(__m512i(sums), __m512i(a), __m512i(b)));
}
inline Floats dot_bf16(Floats sums, Words a, Words b) { return _mm512_dpbf16_ps(sums, __m512bh(a), __m512bh(b)); }
inline Words load_first_halves(const char* from, std::int64_t count) {
  return Words(_mm512_maskz_loadu_epi16((1U << count) - 1, from));
}

#include "kernels/simd/all-inl.h"

}  // namespace foothill::avx512
FOOTHILL_END_TARGET
#endif

#include "kernels/simd/prelude.h"

#ifdef __x86_64__
FOOTHILL_BEGIN_TARGET("avx2,fma,f16c")
namespace foothill::avx2 {

constexpr std::string_view kName = "avx2";
constexpr int kLanes = 8;
constexpr int kTileVectors = 2;  // 6 x 2 sums, 2 operands and a broadcast fill the 16 registers
constexpr bool kFastBf16 = false;

using Floats = Lanes<kLanes>::Floats;
using Ints = Lanes<kLanes>::Ints;
using Words = Lanes<kLanes>::Words;
using Halves = Lanes<kLanes>::Halves;

inline Words widen_bits(Halves bits) { return Words(_mm256_cvtepu16_epi32(__m128i(bits))); }
inline Floats from_fp16(Halves bits) { return _mm256_cvtph_ps(__m128i(bits)); }
inline Halves to_fp16(Floats values) { return Halves(_mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT)); }
inline Ints dot_int16(Ints sums, Ints a, Ints b) { return sums + Ints(_mm256_madd_epi16(__m256i(a), __m256i(b))); }
inline Words load_first_halves(const char* from, std::int64_t count) {
  Words words{};
  std::memcpy(&words, from, 2 * count);
  return words;
}
// Never called.
Floats dot_bf16(Floats sums, Words a, Words b);

#include "kernels/simd/all-inl.h"

}  // namespace foothill::avx2
FOOTHILL_END_TARGET
#endif

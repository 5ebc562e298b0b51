#include "kernels/simd/prelude.h"

#ifdef __x86_64__
FOOTHILL_BEGIN_TARGET("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,avx512bf16")
namespace foothill::avx512 {

constexpr std::string_view kName = "avx512";
constexpr bool kFastBf16 = true;

#include "kernels/simd/avx512-inl.h"

inline Ints dot_int16(Ints sums, Ints a, Ints b) {
  return Ints(_mm512_dpwssd_epi32(__m512i(sums), __m512i(a), __m512i(b)));
}
inline Floats dot_bf16(Floats sums, Words a, Words b) { return _mm512_dpbf16_ps(sums, __m512bh(a), __m512bh(b)); }

#include "kernels/simd/all-inl.h"

}  // namespace foothill::avx512
FOOTHILL_END_TARGET
#endif

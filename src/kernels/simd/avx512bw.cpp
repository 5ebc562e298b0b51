// For the CPUs that have 512-bit vectors but no bf16 arithmetic, from Skylake to Ice Lake.
#include "kernels/simd/prelude.h"

#ifdef __x86_64__
FOOTHILL_BEGIN_TARGET("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl")
namespace foothill::avx512bw {

constexpr std::string_view kName = "avx512bw";
constexpr bool kFastBf16 = false;

#include "kernels/simd/avx512-inl.h"

inline Ints dot_int16(Ints sums, Ints a, Ints b) { return sums + Ints(_mm512_madd_epi16(__m512i(a), __m512i(b))); }
// Never called.
Floats dot_bf16(Floats sums, Words a, Words b);

#include "kernels/simd/all-inl.h"

}  // namespace foothill::avx512bw
FOOTHILL_END_TARGET
#endif

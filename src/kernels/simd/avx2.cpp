#include "kernels/simd/prelude.h"

#ifdef __x86_64__
FOOTHILL_BEGIN_TARGET("avx2,fma,f16c")
namespace foothill::avx2 {

constexpr std::string_view kName = "avx2";
constexpr int kTileVectors = 2;  // 6 x 2 sums, 2 operands and a broadcast fill the 16 registers
constexpr bool kFastBf16 = false;

#include "kernels/simd/avx2-inl.h"

// Never called.
Floats dot_bf16(Floats sums, Words a, Words b);

#include "kernels/simd/all-inl.h"

}  // namespace foothill::avx2
FOOTHILL_END_TARGET
#endif

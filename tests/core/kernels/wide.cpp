// The kernels as AVX-512 gets them, with 16 lanes and bf16 pairs, in arithmetic that any CPU has.
#include "kernels/simd/prelude.h"

namespace foothill::wide {

constexpr std::string_view kName = "wide";
constexpr int kLanes = 16;
constexpr int kTileVectors = 4;
constexpr bool kFastBf16 = true;

#include "kernels/simd/generic-inl.h"
// The kernels build on the above.
#include "kernels/simd/all-inl.h"

}  // namespace foothill::wide

// For any CPU with 128-bit vectors, Arm's included.
#include "kernels/simd/prelude.h"

namespace foothill::portable {

constexpr std::string_view kName = "portable";
constexpr int kLanes = 4;
#ifdef __aarch64__
constexpr int kTileVectors = 4;  // it has 32 registers
#else
constexpr int kTileVectors = 2;
#endif
constexpr bool kFastBf16 = false;

#include "kernels/simd/generic-inl.h"
// The kernels build on the above.
#include "kernels/simd/all-inl.h"

}  // namespace foothill::portable

#include "tile/simd/lanes.h"

#include "kernels/simd/prelude.h"

namespace foothill::tile {

namespace portable {
constexpr int kLanes = 4;
#include "kernels/simd/generic-inl.h"
// The kernels build on the above.
#include "tile/simd/lanes-inl.h"
}  // namespace portable

#ifdef __x86_64__
FOOTHILL_BEGIN_TARGET("avx2,fma,f16c")
namespace avx2 {
#include "kernels/simd/avx2-inl.h"
// The kernels build on the above.
#include "tile/simd/lanes-inl.h"
}  // namespace avx2
FOOTHILL_END_TARGET

FOOTHILL_BEGIN_TARGET("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl")
namespace avx512 {
#include "kernels/simd/avx512-inl.h"
// The kernels build on the above.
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

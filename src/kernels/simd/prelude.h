#pragma once

// Everything that the kernels include. It comes before any change of target, so that the standard
// library's inline functions are the same in every translation unit.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <memory>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "kernels/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace foothill {

// GCC's vector extension, which compiles to whatever the target has.
template <int kCount>
struct Lanes {
  // NOLINTBEGIN(modernize-use-using): an alias template would lose the attribute.
  typedef float Floats __attribute__((vector_size(4 * kCount)));
  typedef std::int32_t Ints __attribute__((vector_size(4 * kCount)));
  typedef std::uint32_t Words __attribute__((vector_size(4 * kCount)));
  typedef std::uint16_t Halves __attribute__((vector_size(2 * kCount)));
  typedef std::int16_t Shorts __attribute__((vector_size(4 * kCount)));
  typedef std::int8_t Bytes __attribute__((vector_size(4 * kCount)));
  // NOLINTEND(modernize-use-using)
};

}  // namespace foothill

#define FOOTHILL_PRAGMA(text) _Pragma(#text)
#ifdef __clang__
#define FOOTHILL_BEGIN_TARGET(features) \
  FOOTHILL_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define FOOTHILL_END_TARGET FOOTHILL_PRAGMA(clang attribute pop)
#else
#define FOOTHILL_BEGIN_TARGET(features) FOOTHILL_PRAGMA(GCC push_options) FOOTHILL_PRAGMA(GCC target(features))
#define FOOTHILL_END_TARGET FOOTHILL_PRAGMA(GCC pop_options)
#endif

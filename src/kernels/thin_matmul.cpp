#include "kernels/thin_matmul.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace foothill {
namespace {

constexpr std::int64_t kLanes = 8;
// Lines of the matrix that are read together: enough to hide the latency of an add.
constexpr std::int64_t kLines = 4;

using Floats = float __attribute__((vector_size(kLanes * sizeof(float))));

float widen(std::uint16_t bits, DType dtype) {
  const std::uint32_t wide = bits;
  if (dtype == DType::bfloat16) return std::bit_cast<float>(wide << 16U);
  // Scaling by 2^112 moves the exponent's bias from 15 to 127, and normalises subnormals.
  const std::uint32_t magnitude = (wide & 0x7fffU) << 13U;
  const bool finite = (wide & 0x7c00U) != 0x7c00U;
  const float value =
      finite ? std::bit_cast<float>(magnitude) * 0x1p112F : std::bit_cast<float>(magnitude | 0x7f800000U);
  return (wide & 0x8000U) != 0 ? -value : value;
}

template <DType kType>
struct Portable {
  static void load(const std::uint16_t* from, Floats& to) {
    for (int lane = 0; lane < kLanes; ++lane) to[lane] = widen(from[lane], kType);
  }
};

// Rows of `right` are contiguous: each is scaled and added to the product.
template <typename Halves>
void by_rows(const ThinMatmul& p, std::int64_t first, std::int64_t last) {
  for (std::int64_t row = 0; row < p.rows; ++row)
    std::fill(p.product + row * p.columns + first, p.product + row * p.columns + last, 0.F);
  for (std::int64_t k = 0; k < p.depth; k += kLines) {
    const std::int64_t lines = std::min(kLines, p.depth - k);
    const std::uint16_t* right = p.right + k * p.depth_stride;
    for (std::int64_t row = 0; row < p.rows; ++row) {
      std::array<float, kLines> factors{};
      std::copy_n(p.left + row * p.depth + k, lines, factors.begin());
      float* product = p.product + row * p.columns;
      std::int64_t column = first;
      for (; lines == kLines && column + kLanes <= last; column += kLanes) {
        Floats sum;
        std::memcpy(&sum, product + column, sizeof(sum));
#pragma GCC unroll 4
        for (std::int64_t line = 0; line < kLines; ++line) {
          Floats values;
          Halves::load(right + line * p.depth_stride + column, values);
          sum += values * factors[line];
        }
        std::memcpy(product + column, &sum, sizeof(sum));
      }
      for (; column < last; ++column) {
        for (std::int64_t line = 0; line < lines; ++line) {
          product[column] += factors[line] * widen(right[line * p.depth_stride + column], p.dtype);
        }
      }
    }
  }
}

// Columns of `right` are contiguous: each gives one dot product.
template <typename Halves>
void by_columns(const ThinMatmul& p, std::int64_t first, std::int64_t last) {
  for (std::int64_t column = first; column < last; column += kLines) {
    std::array<const std::uint16_t*, kLines> right{};
    for (std::int64_t line = 0; line < kLines; ++line)
      right[line] = p.right + std::min(column + line, last - 1) * p.column_stride;
    for (std::int64_t row = 0; row < p.rows; ++row) {
      const float* left = p.left + row * p.depth;
      std::array<Floats, kLines> sums{};
      std::int64_t k = 0;
      for (; k + kLanes <= p.depth; k += kLanes) {
        Floats factors;
        std::memcpy(&factors, left + k, sizeof(factors));
#pragma GCC unroll 4
        for (std::int64_t line = 0; line < kLines; ++line) {
          Floats values;
          Halves::load(right[line] + k, values);
          sums[line] += values * factors;
        }
      }
      for (std::int64_t line = 0; line < std::min(kLines, last - column); ++line) {
        float sum = 0;
        for (int lane = 0; lane < kLanes; ++lane) sum += sums[line][lane];
        for (std::int64_t rest = k; rest < p.depth; ++rest) sum += left[rest] * widen(right[line][rest], p.dtype);
        p.product[row * p.columns + column + line] = sum;
      }
    }
  }
}

template <template <DType> typename Halves>
void multiply_with(const ThinMatmul& p, std::int64_t first, std::int64_t last) {
  if (p.dtype == DType::float16) {
    p.column_stride == 1 ? by_rows<Halves<DType::float16>>(p, first, last)
                         : by_columns<Halves<DType::float16>>(p, first, last);
  } else {
    p.column_stride == 1 ? by_rows<Halves<DType::bfloat16>>(p, first, last)
                         : by_columns<Halves<DType::bfloat16>>(p, first, last);
  }
}

#ifdef __x86_64__
template <DType kType>
struct Avx2 {
  [[gnu::target("avx2,fma,f16c")]] static void load(const std::uint16_t* from, Floats& to) {
    const __m128i bits = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from));
    to = kType == DType::float16 ? _mm256_cvtph_ps(bits)
                                 : _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(bits), 16));
  }
};

[[gnu::target("avx2,fma,f16c"), gnu::flatten]] void multiply_avx2(const ThinMatmul& p, std::int64_t first,
                                                                  std::int64_t last) {
  multiply_with<Avx2>(p, first, last);
}
#endif

}  // namespace

void multiply(const ThinMatmul& problem, std::int64_t first, std::int64_t last) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return multiply_avx2(problem, first, last);
#endif
  multiply_with<Portable>(problem, first, last);
}

}  // namespace foothill

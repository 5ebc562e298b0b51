#pragma once

#include <cstdint>

#include "launch/dtype.h"

namespace foothill {

// With more rows than this, widening the right side once and calling BLAS is faster.
inline constexpr std::int64_t kThinRows = 16;

// product = left @ right, for a few fp32 rows and a large fp16 or bf16 matrix that is widened as it is read.
struct ThinMatmul {
  const float* left;           // [rows, depth], contiguous
  const std::uint16_t* right;  // [depth, columns]; one of its strides is 1
  float* product;              // [rows, columns], contiguous
  DType dtype;                 // of right
  std::int64_t rows;
  std::int64_t depth;
  std::int64_t columns;
  std::int64_t depth_stride;
  std::int64_t column_stride;
};

// Computes the columns [first, last), so that threads can share the work.
void multiply(const ThinMatmul& problem, std::int64_t first, std::int64_t last);

}  // namespace foothill

#pragma once

#include <cstdint>

#include "launch/dtype.h"

namespace foothill {

// Strides count elements.
struct Matrices {
  void* data = nullptr;
  DType dtype = DType::float32;
  std::int64_t batch_stride = 0;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 1;
};

// For each of a batch:
// product = ((left + left_offset) @ ((right + offsets) * scales) + inner_bias) * row_scales + bias
//
//   left              right             sums
//   fp32, fp16, bf16  the same three    fp32; there are no scales or offsets
//   fp32, fp16, bf16  int8, int4        fp32
//   int8              int4              fp32; there are no offsets
//   int8              int8              int32, scaled at the end; there is one group, and no offsets
//
// Only the last may give int32, and then has no scales or float biases. One stride of `right` is 1, as is the column
// stride of the others. int4 is two to a byte, the first lowest, and its lines are whole bytes.
struct Matmul {
  static constexpr std::int64_t kGroupUnit = 32;

  Matrices left;
  Matrices right;
  Matrices product;
  const float* bias = nullptr;  // one for each column
  std::int64_t batch = 1;
  std::int64_t rows = 0;
  std::int64_t depth = 0;
  std::int64_t columns = 0;

  // The rest is optional.
  Matrices scales, offsets;                    // floats, with a row for each group
  std::int64_t group = 0;                      // of the depth: a multiple of kGroupUnit, or 0 for all of it
  int left_offset = 0;                         // for int8: at most 127 either way
  const std::int32_t* integer_bias = nullptr;  // one for each column, added to int32 sums
  const float* inner_bias = nullptr;           // one for each column
  const float* row_scales = nullptr;           // one for each row of the batch
};

}  // namespace foothill

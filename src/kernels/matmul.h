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

// product = left @ right + bias, for each of a batch.
//
// Both sides are fp32, fp16 or bf16 and are accumulated in fp32, or both are int8 and the product is
// int32. One stride of `right` is 1, as is the column stride of the others.
struct Matmul {
  Matrices left;
  Matrices right;
  Matrices product;
  const float* bias = nullptr;  // one for each column; not with int8
  std::int64_t batch = 1;
  std::int64_t rows = 0;
  std::int64_t depth = 0;
  std::int64_t columns = 0;
};

}  // namespace foothill

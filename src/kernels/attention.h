#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "launch/dtype.h"
#include "launch/measures.h"

namespace foothill {

// A tensor indexed [batch, head, row, column]. Strides count elements, and may be 0.
struct Strided {
  void* data = nullptr;
  DType dtype = DType::float32;
  std::int64_t batch = 0;
  std::int64_t head = 0;
  std::int64_t row = 0;
  std::int64_t column = 1;

  explicit operator bool() const { return data != nullptr; }
  std::int64_t offset(std::int64_t b, std::int64_t h, std::int64_t r) const { return b * batch + h * head + r * row; }
};

// output = softmax(scale * query @ key.T + bias_scale * bias) @ value. A row that sees nothing gives zeros.
//
// The kernels trust every size, length and block number: callers check them.
struct Attention {
  // fp32, fp16 or bf16, with a column stride of 1. Query head h uses key head h / (heads / key_heads).
  Strided query, key, value, output;
  // Optional further columns of the query and the key, stored apart. Forward only.
  Strided query_rest, key_rest;
  std::int64_t heads = 0;
  std::int64_t key_heads = 0;
  std::int64_t key_size = 0;
  std::int64_t rest_size = 0;
  std::int64_t value_size = 0;
  std::span<const Sequence> sequences;
  float scale = 1;

  // Optional, and indexed [sequence, head, query, key] from each sequence's own start.
  Strided mask;             // bytes
  bool mask_hides = false;  // or shows, where it is not 0
  Strided bias;
  float bias_scale = 1;
  Strided kept;  // bytes: dropout keeps a weight where this is not 0
  float kept_scale = 1;

  // Optional, forward only: bytes, [sequence, head, query / selection_rows, key / selection_columns].
  Strided selection;
  std::int64_t selection_rows = 1;
  std::int64_t selection_columns = 1;

  // Optional, forward only. Key j of sequence s is row j % block_size of the batch entry
  // block_table[s * table_stride + j / block_size].
  const std::int32_t* block_table = nullptr;
  std::int64_t table_stride = 0;
  std::int64_t block_size = 1;

  // fp32, one for each row of the output: the largest score, and the sum of exp(score - largest).
  Strided row_max, row_sum;
};

// The problem's output, row_max and row_sum are those of the forward pass.
struct AttentionGradients {
  Strided output;             // given
  Strided query, key, value;  // written
  Strided scores;             // optional, fp32, zeroed by the caller; indexed like the bias
};

}  // namespace foothill

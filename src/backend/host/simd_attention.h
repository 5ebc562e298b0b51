#pragma once

#include "backend/host/simd.h"

namespace foothill {

// kernels/attention.h, with CPU tensors. All are [batch, heads, rows, columns], where a batch of 1
// serves every sequence; the masks and the bias broadcast, and may be larger than needed.
struct AttentionCall {
  at::Tensor query, key, value;
  at::Tensor output, row_max, row_sum;  // the last two have no columns
  std::vector<Sequence> sequences;
  double scale = 1;
  MaybeTensor mask;
  bool mask_hides = false;
  MaybeTensor bias;
  double bias_scale = 1;
  MaybeTensor kept;
  double kept_scale = 1;
  MaybeTensor block_table, query_rest, key_rest, selection;
  std::int64_t selection_rows = 1;
  std::int64_t selection_columns = 1;
};

// Rows outside every sequence are left as they are.
void simd_attention(const AttentionCall& call);

// `to_scores` is optional, contiguous fp32, and zeroed.
void simd_attention_backward(const AttentionCall& call, const at::Tensor& upstream, const at::Tensor& to_query,
                             const at::Tensor& to_key, const at::Tensor& to_value, const MaybeTensor& to_scores);

}  // namespace foothill

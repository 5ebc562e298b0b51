// scaled_dot_product_attention, forward and backward, on the attention kernel.
#include <ATen/CPUGeneratorImpl.h>

#include <cmath>

#include "backend/host/simd_attention.h"
#include "backend/runtime/generator.h"
#include "backend/runtime/scope.h"

namespace foothill {
namespace {

using at::Tensor;

AttentionCall call_for(const Tensor& query, const Tensor& key, const Tensor& value, Tensor mask, double dropout,
                       std::int64_t seed, bool is_causal, std::optional<double> scale) {
  TORCH_CHECK(query.dim() == 4 && key.dim() == 4 && value.dim() == 4,
              "fused attention takes [batch, heads, sequence, size]");
  TORCH_CHECK(dropout >= 0 && dropout <= 1, "dropout probability has to be between 0 and 1, but got ", dropout);
  const std::array scores{query.size(0), query.size(1), query.size(2), key.size(2)};
  AttentionCall call{.query = query, .key = key, .value = value};
  call.sequences.assign(scores[0], {0, scores[2], 0, scores[3], -scores[2], is_causal ? 0 : scores[3]});
  call.scale = scale.value_or(1 / std::sqrt(static_cast<double>(query.size(3))));
  if (mask.defined()) {
    TORCH_CHECK(at::is_expandable_to(mask.sizes(), scores), "attn_mask of shape ", mask.sizes(),
                " does not broadcast to ", at::IntArrayRef(scores));
    while (mask.dim() < 4) mask = mask.unsqueeze(0);
    (mask.scalar_type() == at::kBool ? call.mask : call.bias) = mask;
  }
  if (dropout > 0) {
    call.kept = at::empty(scores, at::kBool).bernoulli_(1 - dropout, at::detail::createCPUGenerator(seed));
    call.kept_scale = dropout < 1 ? 1 / (1 - dropout) : 0;
  }
  return call;
}

// With the order of dimensions that the shape-only kernel promises.
Tensor empty_like_rows(const Tensor& model, std::int64_t size) {
  const std::array shape{model.size(0), model.size(1), model.size(2), size};
  const Tensor same = size == model.size(3)
                          ? at::empty_like(model)
                          : at::empty_strided(shape, at::infer_dense_strides(shape, model.strides()), model.options());
  return same.stride(3) == 1 ? same : at::empty(shape, model.options());
}

std::tuple<Tensor, Tensor, Tensor, Tensor, std::int64_t, std::int64_t, Tensor, Tensor, Tensor> forward(
    const Tensor& query, const Tensor& key, const Tensor& value, const MaybeTensor& mask, double dropout,
    bool is_causal, bool /*return_debug_mask*/, std::optional<double> scale) {
  const auto seed = dropout > 0 ? static_cast<std::int64_t>(draw(std::nullopt, kernel_device()).current_seed()) : 0;
  AttentionCall call = call_for(query, key, value, mask.value_or(Tensor()), dropout, seed, is_causal, scale);
  call.output = empty_like_rows(query, value.size(3));
  call.row_max = at::empty(query.sizes().slice(0, 3), at::kFloat);
  call.row_sum = at::empty_like(call.row_max);
  simd_attention(call);
  return {call.output,
          call.row_max.add_(call.row_sum.log_()),
          Tensor(),
          Tensor(),
          query.size(2),
          key.size(2),
          at::scalar_tensor(seed, at::kLong),
          at::scalar_tensor(0, at::kLong),
          Tensor()};
}

std::tuple<Tensor, Tensor, Tensor, Tensor> backward(const Tensor& upstream, const Tensor& query, const Tensor& key,
                                                    const Tensor& value, const Tensor& mask, std::array<bool, 4> wanted,
                                                    const Tensor& output, const Tensor& log_sum,
                                                    const Tensor& /*cum_seq_q*/, const Tensor& /*cum_seq_k*/,
                                                    std::int64_t /*max_q*/, std::int64_t /*max_k*/, double dropout,
                                                    bool is_causal, const Tensor& seed, const Tensor& /*offset*/,
                                                    std::optional<double> scale) {
  AttentionCall call =
      call_for(query, key, value, mask, dropout, dropout > 0 ? seed.item<std::int64_t>() : 0, is_causal, scale);
  call.output = with_unit_stride(output);
  call.row_max = log_sum;
  call.row_sum = at::ones_like(log_sum);
  const Tensor to_query = empty_like_rows(query, query.size(3));
  const Tensor to_key = empty_like_rows(key, key.size(3));
  const Tensor to_value = empty_like_rows(value, value.size(3));
  MaybeTensor to_scores;
  if (wanted[3] && call.bias)
    to_scores = at::zeros({query.size(0), query.size(1), query.size(2), key.size(2)}, at::kFloat);
  simd_attention_backward(call, upstream, to_query, to_key, to_value, to_scores);
  return {to_query, to_key, to_value,
          to_scores ? at::empty_like(mask).copy_(to_scores->sum_to_size(mask.sizes())) : Tensor()};
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(foothill_host, library) {
  library.def("_scaled_dot_product_fused_attention_overrideable", TORCH_FN(forward));
  library.def("_scaled_dot_product_fused_attention_overrideable_backward", TORCH_FN(backward));
}

}  // namespace foothill

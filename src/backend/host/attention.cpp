// Fused attention, forward and backward: the CPU's flash kernel where it applies, and plain
// matrices for dropout and for the gradient of a bias.
#include <ATen/CPUGeneratorImpl.h>

#include <cmath>
#include <limits>

#include "backend/dispatch/compute.h"
#include "backend/host/substitute.h"
#include "backend/runtime/generator.h"

namespace foothill {
namespace {

using at::Tensor;

constexpr double kHidden = -std::numeric_limits<double>::infinity();

// The inputs in full precision, with the mask as an additive [batch, heads, rows, columns].
struct Attention {
  Attention(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& mask, bool is_causal,
            std::optional<double> given)
      : query(widen(q)),
        key(widen(k)),
        value(widen(v)),
        causal(is_causal),
        scale(given.value_or(1 / std::sqrt(static_cast<double>(q.size(3))))) {
    if (!mask.defined()) return;
    bias = mask.scalar_type() == at::kBool ? at::zeros(mask.sizes(), query.options()).masked_fill_(~mask, kHidden)
                                           : mask.to(query.scalar_type());
    bias = bias.expand({query.size(0), query.size(1), query.size(2), key.size(2)});
  }

  // The flash kernel wants one head size, and unit stride along it.
  Tensor padded(const Tensor& tensor) const {
    const std::int64_t missing = std::max(query.size(3), value.size(3)) - tensor.size(3);
    if (missing > 0) return at::constant_pad_nd(tensor, {0, missing});
    return tensor.stride(3) == 1 ? tensor : tensor.contiguous();
  }
  std::optional<Tensor> flash_mask() const { return bias.defined() ? std::optional(bias) : std::nullopt; }

  Tensor per_query_head(const Tensor& tensor) const { return tensor.repeat_interleave(query.size(1) / key.size(1), 1); }
  Tensor per_key_head(const Tensor& tensor) const { return tensor.unflatten(1, {key.size(1), -1}).sum(2); }

  Tensor scores() const {
    Tensor all = at::matmul(query, per_query_head(key).mT()).mul_(scale);
    if (bias.defined()) all.add_(bias);
    if (causal) all.masked_fill_(at::ones({query.size(2), key.size(2)}, at::kBool).triu_(1), kHidden);
    return all;
  }

  Tensor query, key, value, bias;
  bool causal;
  double scale;
};

// Zero for a dropped weight, and the factor that makes up for those elsewhere.
Tensor dropout_factors(const Tensor& weights, double dropout, std::int64_t seed) {
  if (dropout >= 1) return at::zeros_like(weights);
  return at::empty_like(weights).bernoulli_(1 - dropout, at::detail::createCPUGenerator(seed)).div_(1 - dropout);
}

// With the dtype and the order of dimensions that the shape-only kernel promises.
Tensor laid_out_like(const Tensor& model, const Tensor& values) {
  const auto strides = model.sizes() == values.sizes() && model.is_non_overlapping_and_dense()
                           ? model.strides().vec()
                           : at::infer_dense_strides(values.sizes(), model.strides());
  if (values.strides() == at::IntArrayRef(strides) && values.dtype() == model.dtype()) return values;
  return at::empty_strided(values.sizes(), strides, model.options()).copy_(values);
}

std::tuple<Tensor, Tensor, Tensor, Tensor, std::int64_t, std::int64_t, Tensor, Tensor, Tensor> forward(
    const Tensor& query, const Tensor& key, const Tensor& value, const std::optional<Tensor>& mask, double dropout,
    bool is_causal, bool /*return_debug_mask*/, std::optional<double> scale) {
  TORCH_CHECK(query.dim() == 4 && key.dim() == 4 && value.dim() == 4,
              "fused attention takes [batch, heads, sequence, size]");
  TORCH_CHECK(dropout >= 0 && dropout <= 1, "dropout probability has to be between 0 and 1, but got ", dropout);
  const Attention in(query, key, value, mask.value_or(Tensor()), is_causal, scale);
  Tensor output;
  Tensor log_sum;
  std::int64_t seed = 0;
  if (dropout == 0) {
    std::tie(output, log_sum) = at::_scaled_dot_product_flash_attention_for_cpu(
        in.padded(in.query), in.padded(in.key), in.padded(in.value), 0, is_causal, in.flash_mask(), in.scale);
    output = output.narrow(3, 0, value.size(3));
  } else {
    seed = static_cast<std::int64_t>(draw(std::nullopt, kernel_device()).current_seed());
    const Tensor scores = in.scores();
    const Tensor weights = at::_safe_softmax(scores, -1);
    output = at::matmul(weights * dropout_factors(weights, dropout, seed), in.per_query_head(in.value));
    log_sum = scores.logsumexp(-1);
  }
  return {laid_out_like(query, output),
          log_sum.contiguous(),
          Tensor(),
          Tensor(),
          query.size(2),
          key.size(2),
          at::scalar_tensor(seed, at::kLong),
          at::scalar_tensor(0, at::kLong),
          Tensor()};
}

std::tuple<Tensor, Tensor, Tensor, Tensor> backward(const Tensor& gradient, const Tensor& query, const Tensor& key,
                                                    const Tensor& value, const Tensor& mask, std::array<bool, 4> wanted,
                                                    const Tensor& output, const Tensor& log_sum,
                                                    const Tensor& /*cum_seq_q*/, const Tensor& /*cum_seq_k*/,
                                                    std::int64_t /*max_q*/, std::int64_t /*max_k*/, double dropout,
                                                    bool is_causal, const Tensor& seed, const Tensor& /*offset*/,
                                                    std::optional<double> scale) {
  const Attention in(query, key, value, mask, is_causal, scale);
  const Tensor upstream = widen(gradient);
  const bool for_mask = wanted[3] && mask.defined();
  Tensor to_query;
  Tensor to_key;
  Tensor to_value;
  Tensor to_mask;
  if (dropout == 0 && !for_mask) {
    std::tie(to_query, to_key, to_value) = at::_scaled_dot_product_flash_attention_for_cpu_backward(
        in.padded(upstream), in.padded(in.query), in.padded(in.key), in.padded(in.value), in.padded(widen(output)),
        log_sum, 0, is_causal, in.flash_mask(), in.scale);
  } else {
    const Tensor weights = at::_safe_softmax(in.scores(), -1);
    const Tensor kept = dropout == 0 ? weights : weights * dropout_factors(weights, dropout, seed.item<std::int64_t>());
    const Tensor weighted = at::matmul(upstream, in.per_query_head(in.value).mT()).mul_(kept);
    const Tensor to_scores = weighted - weights * weighted.sum(-1, true);
    to_query = at::matmul(to_scores, in.per_query_head(in.key)).mul_(in.scale);
    to_key = in.per_key_head(at::matmul(to_scores.mT(), in.query)).mul_(in.scale);
    to_value = in.per_key_head(at::matmul(kept.mT(), upstream));
    if (for_mask) to_mask = laid_out_like(mask, to_scores.sum_to_size(mask.sizes()));
  }
  const auto finish = [](const Tensor& model, const Tensor& values) {
    return laid_out_like(model, values.narrow(3, 0, model.size(3)));
  };
  return {finish(query, to_query), finish(key, to_key), finish(value, to_value), to_mask};
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(foothill_host, library) {
  library.def("_scaled_dot_product_fused_attention_overrideable", TORCH_FN(forward));
  library.def("_scaled_dot_product_fused_attention_overrideable_backward", TORCH_FN(backward));
}

}  // namespace foothill

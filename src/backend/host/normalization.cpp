// Normalisation kernels that PyTorch has only for accelerators: RMS norm's backward, and the pieces
// of nn.SyncBatchNorm.
#include "backend/host/substitute.h"

namespace foothill {
namespace {

using at::Tensor;

Tensor scaled(const Tensor& values, const Tensor& weight) { return weight.defined() ? values * weight : values; }

std::tuple<Tensor, Tensor> rms_norm_backward(const Tensor& gradient, const Tensor& input, at::IntArrayRef shape,
                                             const Tensor& rstd, const MaybeTensor& weight,
                                             std::array<bool, 2> wanted) {
  std::vector<std::int64_t> dims(shape.size());
  std::iota(dims.begin(), dims.end(), input.dim() - static_cast<std::int64_t>(shape.size()));
  const Tensor upstream = widen(gradient);
  const Tensor normed = widen(input) * rstd;
  const Tensor to_normed = scaled(upstream, widen(weight));
  Tensor to_input;
  Tensor to_weight;
  if (wanted[0])
    to_input = ((to_normed - normed * (to_normed * normed).mean(dims, true)) * rstd).to(input.scalar_type());
  if (wanted[1] && weight) to_weight = (upstream * normed).sum_to_size(shape).to(weight->scalar_type());
  return {to_input, to_weight};
}

// A per-channel vector, shaped to broadcast over the input.
Tensor per_channel(const Tensor& vector, const Tensor& input) {
  if (!vector.defined()) return vector;
  std::vector<std::int64_t> shape(input.dim(), 1);
  shape[1] = -1;
  return widen(vector).reshape(shape);
}

Tensor by_channel(const Tensor& values) { return widen(values).transpose(0, 1).flatten(1); }

std::tuple<Tensor, Tensor> statistics(const Tensor& input, double epsilon) {
  const auto [variance, mean] = at::var_mean(by_channel(input), 1, false);
  return {mean, (variance + epsilon).rsqrt()};
}

// Rows are ranks.
std::tuple<Tensor, Tensor> gather_statistics(const Tensor& /*input*/, const Tensor& means, const Tensor& invstds,
                                             const MaybeTensor& running_mean, const MaybeTensor& running_variance,
                                             double momentum, double epsilon, const Tensor& counts) {
  const Tensor count = widen(counts).sum();
  const Tensor shares = (widen(counts) / count).view({-1, 1});
  const Tensor mean = (shares * means).sum(0);
  const Tensor variance = (shares * (invstds.pow(-2) - epsilon + (means - mean).square())).sum(0);
  const auto update = [&](const MaybeTensor& running, const Tensor& value) {
    if (running && running->defined()) running->copy_(widen(running).lerp(value, momentum));
  };
  update(running_mean, mean);
  update(running_variance, variance * count / (count - 1));
  return {mean, (variance + epsilon).rsqrt()};
}

Tensor normalize(const Tensor& input, const MaybeTensor& weight, const MaybeTensor& bias, const Tensor& mean,
                 const Tensor& invstd, double /*epsilon*/) {
  Tensor output = (widen(input) - per_channel(mean, input)) * per_channel(scaled(invstd, widen(weight)), input);
  if (bias && bias->defined()) output += per_channel(*bias, input);
  return output.to(input.scalar_type());
}

Tensor normalize_into(const Tensor& input, const MaybeTensor& weight, const MaybeTensor& bias, const Tensor& mean,
                      const Tensor& invstd, double epsilon, const Tensor& out) {
  return out.resize_(input.sizes()).copy_(normalize(input, weight, bias, mean, invstd, epsilon));
}

std::tuple<Tensor, Tensor, Tensor, Tensor> reduce_gradient(const Tensor& gradient, const Tensor& input,
                                                           const Tensor& mean, const Tensor& invstd,
                                                           const MaybeTensor& weight, bool /*for_input*/,
                                                           bool for_weight, bool for_bias) {
  const Tensor sum = by_channel(gradient).sum(1);
  const Tensor centred = by_channel(widen(gradient) * (widen(input) - per_channel(mean, input))).sum(1);
  const at::ScalarType type = weight && weight->defined() ? weight->scalar_type() : sum.scalar_type();
  return {sum, centred, for_weight ? (centred * invstd).to(type) : Tensor(),
          for_bias ? sum.to(type, false, true) : Tensor()};
}

Tensor input_gradient(const Tensor& gradient, const Tensor& input, const Tensor& mean, const Tensor& invstd,
                      const MaybeTensor& weight, const Tensor& sum, const Tensor& centred, const Tensor& counts) {
  const Tensor count = counts.sum();
  const Tensor slope = per_channel(centred * invstd.square() / count, input);
  const Tensor inner =
      widen(gradient) - per_channel(sum / count, input) - (widen(input) - per_channel(mean, input)) * slope;
  return (inner * per_channel(scaled(invstd, widen(weight)), input)).to(input.scalar_type());
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(foothill_host, library) {
  library.def("_fused_rms_norm_backward", TORCH_FN(rms_norm_backward));
  library.def("batch_norm_stats", TORCH_FN(statistics));
  library.def("batch_norm_gather_stats_with_counts", TORCH_FN(gather_statistics));
  library.def("batch_norm_elemt", TORCH_FN(normalize));
  library.def("batch_norm_elemt.out", TORCH_FN(normalize_into));
  library.def("batch_norm_backward_reduce", TORCH_FN(reduce_gradient));
  library.def("batch_norm_backward_elemt", TORCH_FN(input_gradient));
}

}  // namespace foothill

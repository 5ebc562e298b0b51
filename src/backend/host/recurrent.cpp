// The fused cells that nn.LSTM and nn.GRU call on any accelerator. Each saves its gates in a
// workspace, side by side, for its backward.
#include "backend/host/substitute.h"

namespace foothill {
namespace {

using at::Tensor;

Tensor biased(const Tensor& gates, const MaybeTensor& bias) {
  return bias && bias->defined() ? widen(gates) + widen(bias) : widen(gates);
}

std::tuple<Tensor, Tensor, Tensor> lstm(const Tensor& from_input, const Tensor& from_hidden, const Tensor& cell,
                                        const MaybeTensor& input_bias, const MaybeTensor& hidden_bias) {
  const auto gates = (biased(from_input, input_bias) + biased(from_hidden, hidden_bias)).chunk(4, 1);
  const Tensor input = gates[0].sigmoid();
  const Tensor forget = gates[1].sigmoid();
  const Tensor candidate = gates[2].tanh();
  const Tensor output = gates[3].sigmoid();
  const Tensor next = forget * widen(cell) + input * candidate;
  const at::ScalarType type = cell.scalar_type();
  return {(output * next.tanh()).to(type), next.to(type), at::cat({input, forget, candidate, output}, 1).to(type)};
}

std::tuple<Tensor, Tensor, Tensor> lstm_backward(const MaybeTensor& from_hidden, const MaybeTensor& from_cell,
                                                 const Tensor& cell, const Tensor& next, const Tensor& workspace,
                                                 bool has_bias) {
  const auto or_zeros = [&](const MaybeTensor& gradient) {
    return widen(gradient && gradient->defined() ? *gradient : at::zeros_like(cell));
  };
  const auto gates = widen(workspace).chunk(4, 1);
  const Tensor squashed = widen(next).tanh();
  const Tensor upstream = or_zeros(from_hidden);
  const Tensor to_next = or_zeros(from_cell) + at::tanh_backward(upstream * gates[3], squashed);
  const Tensor to_gates = at::cat(
      {at::sigmoid_backward(to_next * gates[2], gates[0]), at::sigmoid_backward(to_next * widen(cell), gates[1]),
       at::tanh_backward(to_next * gates[0], gates[2]), at::sigmoid_backward(upstream * squashed, gates[3])},
      1);
  const at::ScalarType type = cell.scalar_type();
  return {to_gates.to(type), (to_next * gates[1]).to(type), has_bias ? to_gates.sum(0).to(type) : Tensor()};
}

std::tuple<Tensor, Tensor> gru(const Tensor& from_input, const Tensor& from_hidden, const Tensor& hidden,
                               const MaybeTensor& input_bias, const MaybeTensor& hidden_bias) {
  const auto x = biased(from_input, input_bias).chunk(3, 1);
  const auto h = biased(from_hidden, hidden_bias).chunk(3, 1);
  const Tensor reset = (x[0] + h[0]).sigmoid();
  const Tensor update = (x[1] + h[1]).sigmoid();
  const Tensor candidate = (x[2] + reset * h[2]).tanh();
  const Tensor before = widen(hidden);
  const at::ScalarType type = hidden.scalar_type();
  return {(candidate + update * (before - candidate)).to(type),
          at::cat({reset, update, candidate, before, h[2]}, 1).to(type)};
}

std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor> gru_backward(const Tensor& gradient, const Tensor& workspace,
                                                                bool has_bias) {
  const auto saved = widen(workspace).chunk(5, 1);  // reset, update, candidate, hidden, its share of the candidate
  const Tensor upstream = widen(gradient);
  const Tensor to_candidate = at::tanh_backward(upstream * (1 - saved[1]), saved[2]);
  const Tensor to_update = at::sigmoid_backward(upstream * (saved[3] - saved[2]), saved[1]);
  const Tensor to_reset = at::sigmoid_backward(to_candidate * saved[4], saved[0]);
  const Tensor to_input = at::cat({to_reset, to_update, to_candidate}, 1);
  const Tensor to_hidden = at::cat({to_reset, to_update, to_candidate * saved[0]}, 1);
  const at::ScalarType type = gradient.scalar_type();
  return {to_input.to(type), to_hidden.to(type), (upstream * saved[1]).to(type),
          has_bias ? to_input.sum(0).to(type) : Tensor(), has_bias ? to_hidden.sum(0).to(type) : Tensor()};
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(foothill_host, library) {
  library.def("_thnn_fused_lstm_cell", TORCH_FN(lstm));
  library.def("_thnn_fused_lstm_cell_backward_impl", TORCH_FN(lstm_backward));
  library.def("_thnn_fused_gru_cell", TORCH_FN(gru));
  library.def("_thnn_fused_gru_cell_backward", TORCH_FN(gru_backward));
}

}  // namespace foothill

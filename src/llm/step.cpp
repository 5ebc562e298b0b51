#include "llm/step.h"

#include <array>
#include <cmath>

#include "llm/cache.h"
#include "ops/layers.h"
#include "ops/table.h"

namespace foothill {
namespace {

constexpr DType kHalf = DType::bfloat16;

const OpRow& kEmbedding = row_of("aten::embedding");
const OpRow& kAdd = row_of("aten::add");
const OpRow& kMultiply = row_of("aten::mul");
const OpRow& kSigmoid = row_of("aten::sigmoid");
const OpRow& kGelu = row_of("aten::gelu");
const OpRow& kSoftmax = row_of("aten::_softmax");
const OpRow& kRmsNorm = row_of("npu::npu_rms_norm");
const OpRow& kAddRmsNorm = row_of("npu::npu_add_rms_norm");
const OpRow& kGatedRmsNorm = row_of("npu::gated_rms_norm");
const OpRow& kRotary = row_of("npu::npu_apply_rotary_pos_emb");
const OpRow& kCacheUpdate = row_of("npu::npu_scatter_nd_update");
const OpRow& kSwiGlu = row_of("npu::npu_swiglu");
const OpRow& kGating = row_of("npu::npu_moe_gating_top_k_softmax");
const OpRow& kInitRouting = row_of("npu::npu_moe_init_routing_v2");

}  // namespace

std::string_view name(Part part) {
  constexpr std::array<std::string_view, kParts> kNames{
      "attention projections", "attention", "MLP", "experts", "LM head", "vector kernels", "communication"};
  return kNames[static_cast<std::size_t>(part)];
}

void Step::linear(Part part, const Matrix& matrix, const Precision& precision, double rows, double times) const {
  const Product product{1, rows, static_cast<double>(matrix.depth), static_cast<double>(matrix.columns),
                        matrix.quantised ? precision.bits : 16};
  const DType dtype = matrix.quantised || item_bytes(precision.arithmetic) == 2 ? precision.arithmetic : kHalf;
  sink_(part, item_bytes(dtype) == 1 ? dynamic_linear_work(product) : matmul_work(product, dtype), times);
}

void Step::vector(const OpRow& row, double elements, double bytes_each, double times) const {
  sink_(Part::vector, work_of(row, elements, elements * bytes_each, kHalf), times);
}

void Step::exchange(Collective collective, double bytes, int ranks, double times) const {
  if (ranks > 1) sink_(Part::communication, collective_work({collective, bytes, ranks}), times);
}

double Step::rows_of(Count tokens) const { return std::ceil(static_cast<double>(tokens) / layout_.pcp); }

void Step::entry(Count tokens) const {
  const double elements = rows_of(tokens) * static_cast<double>(model_.hidden);
  vector(kEmbedding, elements, 4, 1);
  exchange(Collective::all_reduce, 2 * elements, layout_.tp, 1);
  if (layout_.pp > 1) {  // the hidden state and the residual
    const Traffic hand_over{Collective::send, 4 * elements, 2, layout_.stage_devices()};
    sink_(Part::communication, collective_work(hand_over), layout_.pp - 1);
  }
}

void Step::mix(const Mixer& m, double rows, double times) const {
  for (const Matrix& matrix : matrices_of(m, model_.hidden))
    linear(Part::projections, matrix, layout_.of(m), rows, times);
  const auto per_token = [&](Count numbers) { return rows * static_cast<double>(numbers); };
  if (m.form == Mixer::Form::linear) {
    const double channels = per_token(2 * m.key_heads * m.key_size + m.heads * m.value_size);
    sink_(Part::vector, short_convolution_work(channels, static_cast<double>(m.convolution_width)), times);
    vector(kGatedRmsNorm, per_token(m.heads * m.value_size), 6, times);
    return;
  }
  const bool latent = m.form != Mixer::Form::softmax;
  if (latent) vector(kRmsNorm, per_token(m.query_rank + m.latent_rank) / 2, 4, 2 * times);
  const double turned = per_token(latent ? (m.heads + 1) * m.rotary_size : (m.heads + m.key_heads) * m.key_size);
  vector(kRotary, turned, 4, times);
  if (m.causal) vector(kCacheUpdate, per_token(entry_size(m) + m.index_size), 2 + layout_.cache_bits / 8.0, times);
  exchange(Collective::all_gather, 2 * per_token(entry_size(m) + m.index_size) * layout_.pcp, layout_.pcp, times);
  if (m.stride > 0) vector(kSoftmax, per_token(m.overlap() * (m.key_size + m.index_size)), 10, times);
  if (!m.output_gate) return;
  vector(kSigmoid, per_token(m.heads * m.value_size), 4, times);
  vector(kMultiply, per_token(m.heads * m.value_size), 6, times);
}

void Step::experts(const Mlp& mlp, double rows, double times) const {
  const auto hidden = static_cast<double>(mlp.expert_width(model_.hidden));
  const auto top_k = static_cast<double>(mlp.top_k);
  const auto all = static_cast<double>(mlp.experts);
  // Within one rank every device has every token already. Between ranks, each device sends its share to the experts.
  const int ranks = layout_.pcp * (layout_.ep > 1 ? layout_.dp : 1);
  const Routing routing{rows * ranks, all, top_k, all / layout_.ep};
  Work work = expert_mlp_work(routing, hidden, std::ceil(static_cast<double>(mlp.expert_size) / layout_.expert_tp()),
                              layout_.experts.arithmetic, layout_.experts.bits);
  if (ranks > 1) {
    work.routed_rows /= layout_.ep;
    for (const int bytes : {item_bytes(layout_.experts.arithmetic), 2}) {  // there, and back
      exchange(Collective::all_to_all, work.routed_rows * hidden * bytes, layout_.tp * ranks, times);
    }
  }
  vector(kGating, rows * all, 2, times);
  vector(kInitRouting, work.routed_rows * hidden, 2 + 2 / top_k, times);
  sink_(Part::experts, work, times);
  if (mlp.size > 0) vector(kAdd, rows * hidden, 6, times);
}

// A small projection gives the weights with which a block reads the streams, and those with which it writes them.
void Step::hyper_connections(double rows, double times) const {
  const Count width = model_.streams * model_.hidden;
  linear(Part::vector, {width, (2 + model_.streams) * model_.streams, false}, layout_.mlp, rows, times);
  vector(kMultiply, rows * static_cast<double>(width), 3, times);
  vector(kAdd, rows * static_cast<double>(width), 5, times);
}

void Step::tokens(const Layers& layers, Count tokens) const {
  const double rows = rows_of(tokens);
  const auto times = static_cast<double>(layers.count);
  const double elements = rows * static_cast<double>(model_.hidden);
  vector(kAddRmsNorm, elements, 8, times * static_cast<double>(layers.norms));
  if (model_.streams > 1) hyper_connections(rows, 2 * times);
  mix(share_of(layers.mixer, layout_.tp), rows, times);

  const Mlp& mlp = layers.mlp;
  const std::vector<Matrix> matrices = matrices_of(mlp, model_.hidden, layout_.tp);
  for (const Matrix& matrix : matrices) linear(Part::mlp, matrix, layout_.of(mlp), rows, times);
  if (mlp.size > 0) {
    vector(mlp.gated ? kSwiGlu : kGelu, rows * static_cast<double>(matrices.front().columns), mlp.gated ? 3 : 4, times);
  }
  if (mlp.experts > 0) experts(mlp, rows, times);
  exchange(Collective::all_reduce, 2 * elements, layout_.tp, 2 * times);
}

void Step::head(Count sampled) const {
  if (sampled <= 0) return;
  const auto rows = static_cast<double>(sampled);
  const double logits = rows * static_cast<double>(model_.vocabulary);
  vector(kAddRmsNorm, rows * static_cast<double>(model_.hidden), 8, 1);
  if (!model_.generates) return;
  linear(Part::head, {model_.hidden, (model_.vocabulary + layout_.tp - 1) / layout_.tp, false}, layout_.mlp, rows, 1);
  exchange(Collective::all_gather, 2 * logits, layout_.tp, 1);
  vector(kSoftmax, logits, 10, 1);
}

}  // namespace foothill

#include "llm/step.h"

#include <algorithm>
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
const OpRow& kDivide = row_of("aten::div");
const OpRow& kCast = row_of("aten::_to_copy");
const OpRow& kCopy = row_of("aten::clone");
const OpRow& kSort = row_of("aten::sort");
const OpRow& kArgMax = row_of("aten::argmax");
const OpRow& kTopKTopP = row_of("npu::npu_top_k_top_p");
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
  constexpr std::array kNames{"attention projections", "attention",    "MLP", "experts", "LM head",
                              "vector kernels",        "communication"};
  return kNames[static_cast<std::size_t>(part)];
}

void Step::linear(Part part, const Matrix& matrix, const Precision& precision, double rows, double times) const {
  const Product product{1, rows, static_cast<double>(matrix.depth), static_cast<double>(matrix.columns),
                        matrix.quantised ? precision.bits : 16};
  const DType dtype = matrix.quantised || item_bytes(precision.arithmetic) == 2 ? precision.arithmetic : kHalf;
  sink_(part, item_bytes(dtype) == 1 ? dynamic_linear_work(product) : matmul_work(product, dtype), times);
}

void Step::vector(const OpRow& op, double rows, Count width, double bytes_each, double times, DType dtype) const {
  const double elements = rows * static_cast<double>(width);
  Work work = work_of(op, elements, elements * bytes_each, dtype, rows);
  work.sweep.whole_rows |= work.kind == Kind::ordering;
  sink_(Part::vector, work, times);
}

void Step::exchange(Collective collective, double bytes, int ranks, double times, int stride) const {
  if (ranks > 1) sink_(Part::communication, collective_work({collective, bytes, ranks, stride}), times);
}

double Step::rows_of(Count tokens) const { return std::ceil(static_cast<double>(tokens) / layout_.pcp); }

double Step::rows_in(int split, double rows) const { return std::ceil(rows * split / layout_.tp); }

void Step::gather(int split, double rows, double times) const {
  const double bytes = 2 * rows_in(split, rows) * static_cast<double>(model_.hidden);
  exchange(Collective::all_gather, bytes, split / layout_.tp, times, layout_.tp);
}

void Step::reduce(int split, double rows, double times) const {
  const auto row_bytes = 2 * static_cast<double>(model_.hidden);
  exchange(Collective::all_reduce, rows * row_bytes * std::min(split, layout_.tp) / layout_.tp,
           std::min(split, layout_.tp), times);
  exchange(Collective::reduce_scatter, rows_in(split, rows) * row_bytes, split / layout_.tp, times, layout_.tp);
  exchange(Collective::all_gather, rows * row_bytes, layout_.tp / split, times, split);
}

void Step::entry(Count tokens) const {
  const double elements = rows_of(tokens) * static_cast<double>(model_.hidden);
  const int split = layout_.tp_of(&PartTp::embedding);
  vector(kEmbedding, std::max(rows_of(tokens), rows_in(split, rows_of(tokens))), model_.hidden, 4, 1);
  if (split > 1) reduce(split, rows_of(tokens), 1);
  // The hidden state and the residual.
  if (layout_.pp > 1) exchange(Collective::send, 4 * elements, 2, layout_.pp - 1, layout_.stage_devices());
}

void Step::mix(const Layers& layers, Count tokens) const {
  const Mixer m = share_of(layers.mixer, layout_.tp);
  const double rows = rows_of(tokens);
  const auto times = static_cast<double>(layers.count);
  const int split = layout_.tp_of(&PartTp::o_proj);
  for (const Matrix& matrix : matrices_of(m, model_.hidden, layout_.output_share()))
    linear(Part::projections, matrix, layout_.of(m), matrix.has_own_tp ? rows_in(split, rows) : rows, times);
  const auto per_token = [&](Count numbers) { return rows * static_cast<double>(numbers); };
  if (split != layout_.tp) {
    exchange(Collective::all_to_all, 2 * per_token(m.heads * m.value_size), std::max(split, layout_.tp), times);
  }
  if (m.form == Mixer::Form::linear) {
    const Count channels = 2 * m.key_heads * m.key_size + m.heads * m.value_size;
    sink_(Part::vector, short_convolution_work(per_token(channels), static_cast<double>(m.convolution_width)), times);
    vector(kCopy, rows, channels, 4, 2 * times);  // out of the projection, and into queries, keys and values
    vector(kRmsNorm, per_token(m.key_heads), m.key_size, 4, 2 * times);
    vector(kSigmoid, rows, 2 * m.heads, 6, times);
    vector(kGatedRmsNorm, per_token(m.heads), m.value_size, 6, times);
    return;
  }
  if (m.form == Mixer::Form::softmax) {
    vector(kCopy, rows, m.key_heads * m.value_size, 4, times);  // the values, out of the joint projection
    if (m.norms != Mixer::Norms::none) vector(kRmsNorm, per_token(m.heads + m.key_heads) / 2, m.key_size, 4, 2 * times);
    if (m.norms == Mixer::Norms::across_heads) exchange(Collective::all_reduce, 8 * rows, layout_.tp, times);
    vector(kRotary, rows, (m.heads + m.key_heads) * m.key_size, 4, times);
  } else {  // queries and keys each have their own kernels
    vector(kRmsNorm, rows, (m.query_rank + m.latent_rank) / 2, 4, 2 * times);
    vector(kRotary, rows, (m.heads + 1) * m.rotary_size / 2, 4, 2 * times);
  }
  if (m.index_heads > 0) {
    vector(kRmsNorm, rows, m.index_size, 4, times);
    vector(kRotary, rows, (m.index_heads + 1) * m.index_size / 2, 4, 2 * times);
    vector(kCacheUpdate, rows, m.index_size, 2 + layout_.index_cache_bits / 8.0, times);
  }
  if (m.causal) vector(kCacheUpdate, rows, entry_size(m), 2 + layout_.cache_bits / 8.0, times);
  exchange(Collective::all_gather, 2 * per_token(entry_size(m) + m.index_size) * layout_.pcp, layout_.pcp, times);
  if (m.stride > 0) vector(kSoftmax, rows, m.overlap() * (m.key_size + m.index_size), 10, times);
  if (!m.output_gate) return;
  vector(kSigmoid, rows, m.heads * m.value_size, 4, times);
  vector(kMultiply, rows, m.heads * m.value_size, 6, times);
}

void Step::experts(const Mlp& mlp, Count tokens, double times) const {
  const double rows = rows_of(tokens);
  const Count width = mlp.expert_width(model_.hidden);
  const auto hidden = static_cast<double>(width);
  const auto top_k = static_cast<double>(mlp.top_k);
  const auto all = static_cast<double>(mlp.experts);
  const double held = all + static_cast<double>(layout_.redundant_experts);
  const int group = layout_.ep * layout_.expert_tp();  // the devices that have one set of experts
  const int ranks = group / layout_.tp;
  const Routing routing{rows_in(group, rows), held, top_k, held / layout_.ep};
  Work work = expert_mlp_work(routing, hidden, std::ceil(static_cast<double>(mlp.expert_size) / layout_.expert_tp()),
                              layout_.experts.arithmetic, layout_.experts.bits);
  const double state_bytes = 2 * rows * static_cast<double>(model_.hidden);
  const bool dispatches = layout_.dispatches(tokens);
  if (dispatches) {
    // Each device sends its share of the rank's tokens: how many, the tokens themselves, and then the results back.
    work.routed_rows /= layout_.ep;
    const double sent = work.routed_rows * hidden;
    for (const double bytes : {4 * all, sent * item_bytes(layout_.experts.arithmetic), 2 * sent}) {
      exchange(Collective::all_to_all, bytes, layout_.ep, times);
    }
    exchange(Collective::all_gather, state_bytes, layout_.tp, times);
  } else {
    for (const double bytes : {2 * hidden, 2 * all}) {  // the tokens, and the router's scores
      exchange(Collective::all_gather, routing.tokens * bytes, ranks, times, layout_.tp);
    }
    exchange(Collective::reduce_scatter, 2 * routing.tokens * hidden, ranks, times, layout_.tp);
  }
  // Shared experts are summed with the others, or if whole, gathered with them.
  const int split = layout_.tp_of(mlp);
  if (!dispatches) exchange(Collective::all_reduce, state_bytes, layout_.tp, times);
  if (mlp.size > 0 && (dispatches ? split > 1 : split > layout_.tp)) reduce(split, rows, times);
  const double scored = std::ceil(work.routed_rows / top_k);
  vector(kGating, scored, mlp.experts, 2, times);
  vector(kCast, scored, mlp.top_k, 6, 2 * times);  // of the weights and the choices
  vector(kInitRouting, work.routed_rows, width, 2 + 2 / top_k, times);
  sink_(Part::experts, work, times);
  if (mlp.size > 0) vector(kAdd, rows, width, 6, times);
}

// A small projection gives the weights with which a block reads the streams, and those with which it writes them.
void Step::hyper_connections(double rows, double times) const {
  const Count width = model_.streams * model_.hidden;
  linear(Part::vector, {width, (2 + model_.streams) * model_.streams, false}, layout_.mlp, rows, times);
  vector(kMultiply, rows, width, 3, times);
  vector(kAdd, rows, width, 5, times);
}

void Step::tokens(const Layers& layers, Count tokens) const {
  const double rows = rows_of(tokens);
  const auto times = static_cast<double>(layers.count);
  vector(kAddRmsNorm, rows, model_.hidden, 8, times * static_cast<double>(layers.norms));
  if (model_.streams > 1) hyper_connections(rows, 2 * times);

  const Mlp& mlp = layers.mlp;
  const int split = layout_.tp_of(mlp);
  const double own_rows = rows_in(split, rows);
  const std::vector<Matrix> matrices = matrices_of(mlp, model_.hidden, split);
  reduce(layout_.tp_of(&PartTp::o_proj), rows, times);
  if (mlp.size > 0) gather(split, rows, times);
  for (const Matrix& matrix : matrices)
    linear(Part::mlp, matrix, layout_.of(mlp), matrix.has_own_tp ? own_rows : rows, times);
  if (mlp.size > 0) vector(mlp.gated ? kSwiGlu : kGelu, own_rows, matrices.front().columns, mlp.gated ? 3 : 4, times);
  if (mlp.experts > 0) return experts(mlp, tokens, times);
  reduce(split, rows, times);
}

// A draw is the largest of the probabilities over exponential noise, which another stream makes meanwhile.
void Step::sample(double rows, Sampling sampling) const {
  const auto over_logits = [&](const OpRow& op, double bytes_each, double times) {
    vector(op, rows, model_.vocabulary, bytes_each, times, DType::float32);
  };
  over_logits(kCast, 6, 1);
  over_logits(kArgMax, 4, 1);
  if (sampling == Sampling::greedy) return;
  over_logits(kDivide, 10, 2);  // by the temperature, and by the noise
  over_logits(kSoftmax, 8, 1);
  if (sampling == Sampling::random) return;
  over_logits(kSort, 12, 1);
  over_logits(kTopKTopP, 12, 1);
}

void Step::head(Count sampled, Sampling sampling) const {
  if (sampled <= 0) return;
  const auto rows = static_cast<double>(sampled);
  vector(kAddRmsNorm, rows, model_.hidden, 8, 1);
  if (!model_.generates) return;
  const int split = layout_.tp_of(&PartTp::head);
  const double own_rows = rows_in(split, rows);
  const double logit_bytes = 2 * static_cast<double>(model_.vocabulary);
  const bool is_narrow = layout_.head.bits < 16;
  gather(split, rows, 1);
  linear(Part::head, {model_.hidden, (model_.vocabulary + split - 1) / split, is_narrow},
         is_narrow ? layout_.head : layout_.mlp, own_rows, 1);
  exchange(Collective::all_to_all, own_rows * logit_bytes / split, split / layout_.tp, 1, layout_.tp);
  exchange(Collective::all_gather, rows * logit_bytes, layout_.tp, 1);
  sample(rows, sampling);
}

}  // namespace foothill

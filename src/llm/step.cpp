#include "llm/step.h"

#include <algorithm>
#include <array>
#include <cmath>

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

// The mean number of keys that a query sees, if none sees more than `limit`.
double visible_keys(const Span& span, Count limit) {
  const auto fresh = static_cast<double>(span.new_tokens);
  const double most = limit > 0 ? static_cast<double>(limit) : INFINITY;
  const double growing = std::clamp(most - span.cached_tokens, 0.0, fresh);  // queries that see all before them
  const double capped = growing < fresh ? (fresh - growing) * most : 0;
  return (growing * (span.cached_tokens + (growing + 1) / 2) + capped) / fresh;
}

Scores scores_of(const Span& span, Count heads, Count key_heads, Count limit) {
  return {static_cast<double>(span.sequences), static_cast<double>(heads), static_cast<double>(key_heads),
          static_cast<double>(span.new_tokens), visible_keys(span, limit)};
}

// Over all sequences, where each query reaches back at most `limit`.
double keys_read(const Span& span, Count limit) {
  const double cached = limit > 0 ? std::min(span.cached_tokens, static_cast<double>(limit - 1)) : span.cached_tokens;
  return static_cast<double>(span.sequences) * (cached + static_cast<double>(span.new_tokens));
}

}  // namespace

std::string_view name(Part part) {
  constexpr std::array<std::string_view, kParts> kNames{
      "attention projections", "attention", "MLP", "experts", "LM head", "vector kernels", "communication"};
  return kNames[static_cast<std::size_t>(part)];
}

double cache_bytes_per_token(const Mixer& m, int cache_bits) {
  if (m.form == Mixer::Form::linear) return 0;
  const Count numbers = m.form == Mixer::Form::latent ? m.latent_rank + m.rotary_size + m.index_size
                                                      : m.key_heads * (m.key_size + m.value_size);
  return static_cast<double>(numbers) * cache_bits / 8;
}

double state_bytes(const Mixer& m) {
  if (m.form != Mixer::Form::linear) return 0;
  const Count channels = 2 * m.key_heads * m.key_size + m.heads * m.value_size;
  return static_cast<double>(4 * m.heads * m.key_size * m.value_size + 2 * channels * (m.convolution_width - 1));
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

void Step::entry(Count tokens) const {
  const auto elements = static_cast<double>(tokens * model_.hidden);
  vector(kEmbedding, elements, 4, 1);
  exchange(Collective::all_reduce, 2 * elements, layout_.tp, 1);
  if (layout_.pp > 1) {  // the hidden state and the residual
    const Traffic hand_over{Collective::send, 4 * elements, 2, layout_.tp * layout_.dp};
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
  const bool latent = m.form == Mixer::Form::latent;
  if (latent) vector(kRmsNorm, per_token(m.query_rank + m.latent_rank) / 2, 4, 2 * times);
  const double turned = per_token(latent ? (m.heads + 1) * m.rotary_size : (m.heads + m.key_heads) * m.key_size);
  vector(kRotary, turned, 4, times);
  vector(kCacheUpdate, rows * cache_bytes_per_token(m, 8), 2 + layout_.cache_bits / 8.0, times);
  if (!m.output_gate) return;
  vector(kSigmoid, per_token(m.heads * m.value_size), 4, times);
  vector(kMultiply, per_token(m.heads * m.value_size), 6, times);
}

void Step::experts(const Mlp& mlp, double rows, double times) const {
  const auto hidden = static_cast<double>(model_.hidden);
  const auto top_k = static_cast<double>(mlp.top_k);
  const auto all = static_cast<double>(mlp.experts);
  // Within one rank every device has every token already. Between ranks, each device sends its share to the experts.
  const bool dispatched = layout_.ep > 1 && layout_.dp > 1;
  const Routing routing{dispatched ? rows * layout_.dp : rows, all, top_k, all / layout_.ep};
  Work work = expert_mlp_work(routing, hidden, std::ceil(static_cast<double>(mlp.expert_size) / layout_.expert_tp()),
                              layout_.experts.arithmetic, layout_.experts.bits);
  if (dispatched) {
    work.routed_rows /= layout_.ep;
    for (const int bytes : {item_bytes(layout_.experts.arithmetic), 2}) {  // there, and back
      exchange(Collective::all_to_all, work.routed_rows * hidden * bytes, layout_.tp * layout_.dp, times);
    }
  }
  vector(kGating, rows * all, 2, times);
  vector(kInitRouting, work.routed_rows * hidden, 2 + 2 / top_k, times);
  sink_(Part::experts, work, times);
  if (mlp.size > 0) vector(kAdd, rows * hidden, 6, times);
}

void Step::tokens(const Layers& layers, Count tokens) const {
  const auto rows = static_cast<double>(tokens);
  const auto times = static_cast<double>(layers.count);
  const double elements = rows * static_cast<double>(model_.hidden);
  vector(kAddRmsNorm, elements, 8, times * static_cast<double>(layers.norms));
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

void Step::latent_attention(const Mixer& m, const Span& span, double times) const {
  const auto number = [](Count count) { return static_cast<double>(count); };
  const double bytes = layout_.cache_bits / 8.0;
  const bool sparse = m.index_top > 0 && span.cached_tokens + number(span.new_tokens) > number(m.index_top);
  if (sparse) {
    const Scores index = scores_of(span, m.index_heads, 1, 0);
    const double read = keys_read(span, 0) * number(m.index_size) * bytes;
    sink_(Part::attention, attention_work(index, number(m.index_size), 0, read, kHalf), times);
    const double scored = index.sequences * index.queries * index.visible_keys;
    sink_(Part::attention, top_k_work(scored, number(m.index_top)), times);
  }
  if (sparse || attention_kind(number(span.new_tokens)) == Kind::decode_attention) {
    // The up-projection is folded into the queries, and all heads read the one latent vector.
    const double size = number(m.latent_rank + m.rotary_size);
    const double read = keys_read(span, m.index_top) * size * bytes;
    sink_(Part::attention,
          attention_work(scores_of(span, m.heads, 1, m.index_top), size, number(m.latent_rank), read, kHalf), times);
    return;
  }
  if (span.cached_tokens > 0) {
    const Matrix up{m.latent_rank, m.heads * (m.key_size + m.value_size), false};
    linear(Part::attention, up, layout_.attention, number(span.sequences) * span.cached_tokens, times);
  }
  const double size = number(m.key_size + m.rotary_size);
  const double read = keys_read(span, 0) * number(m.heads) * (size + number(m.value_size)) * 2;
  sink_(Part::attention, attention_work(scores_of(span, m.heads, m.heads, 0), size, number(m.value_size), read, kHalf),
        times);
}

void Step::linear_attention(const Mixer& m, const Span& span, double times) const {
  const auto number = [](Count count) { return static_cast<double>(count); };
  const DeltaRule sizes{number(span.sequences * span.new_tokens * m.heads), number(span.new_tokens), number(m.key_size),
                        number(m.value_size), number(span.sequences) * state_bytes(m)};
  sink_(Part::attention, delta_rule_work(sizes), times);
}

void Step::attention(const Layers& layers, const Span& span) const {
  if (span.sequences <= 0 || span.new_tokens <= 0) return;
  const Mixer m = share_of(layers.mixer, layout_.tp);
  const auto times = static_cast<double>(layers.count);
  if (m.form == Mixer::Form::latent) return latent_attention(m, span, times);
  if (m.form == Mixer::Form::linear) return linear_attention(m, span, times);
  const double read = keys_read(span, m.window) * cache_bytes_per_token(m, layout_.cache_bits);
  sink_(Part::attention,
        attention_work(scores_of(span, m.heads, m.key_heads, m.window), static_cast<double>(m.key_size),
                       static_cast<double>(m.value_size), read, kHalf),
        times);
}

void Step::head(Count sampled) const {
  if (sampled <= 0) return;
  const auto rows = static_cast<double>(sampled);
  const double logits = rows * static_cast<double>(model_.vocabulary);
  vector(kAddRmsNorm, rows * static_cast<double>(model_.hidden), 8, 1);
  linear(Part::head, {model_.hidden, (model_.vocabulary + layout_.tp - 1) / layout_.tp, false}, layout_.mlp, rows, 1);
  exchange(Collective::all_gather, 2 * logits, layout_.tp, 1);
  vector(kSoftmax, logits, 10, 1);
}

}  // namespace foothill

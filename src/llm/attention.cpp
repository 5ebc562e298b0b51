// The kernels of a Step whose work depends on what is cached.
#include <algorithm>
#include <cmath>

#include "llm/cache.h"
#include "llm/step.h"
#include "ops/layers.h"

namespace foothill {
namespace {

constexpr DType kHalf = DType::bfloat16;

double number(Count count) { return static_cast<double>(count); }
bool decodes(double queries) { return attention_kind(queries) == Kind::decode_attention; }

// The mean number of keys that a query sees, if none sees more than `limit`.
double visible_keys(const Span& span, Count limit) {
  const auto fresh = number(span.new_tokens);
  const double most = limit > 0 ? number(limit) : INFINITY;
  const double growing = std::clamp(most - span.cached_tokens, 0.0, fresh);  // queries that see all before them
  const double capped = growing < fresh ? (fresh - growing) * most : 0;
  return (growing * (span.cached_tokens + (growing + 1) / 2) + capped) / fresh;
}

Scores scores_of(const Span& span, Count heads, Count key_heads, Count limit) {
  return {number(span.sequences), number(heads), number(key_heads), number(span.new_tokens), visible_keys(span, limit)};
}

// Over all sequences, where each query reaches back at most `limit`.
double keys_read(const Span& span, Count limit) {
  const double cached = limit > 0 ? std::min(span.cached_tokens, number(limit - 1)) : span.cached_tokens;
  return number(span.sequences) * (cached + number(span.new_tokens));
}

}  // namespace

// Over a spread cache, a decode brings the queries to the keys and merges the answers. A prefill splits its queries.
void Step::attend(Scores scores, Count key_size, Count value_size, double read_bytes, double times) const {
  if (const int spread = layout_.cache_spread(); spread > 1 && decodes(scores.queries)) {
    scores.heads *= layout_.dcp_in_group();
    scores.visible_keys /= spread;
    read_bytes /= spread;
    const double rows = scores.sequences * scores.queries * scores.heads;
    exchange(Collective::all_gather, 2 * rows * number(key_size), layout_.dcp_in_group(), times);
    exchange(Collective::all_to_all, 4 * rows * number(value_size + 1), spread, times);
  } else {
    scores.heads /= layout_.pcp;  // as much work as a share of the queries, and the same kernel
  }
  sink_(Part::attention, attention_work(scores, number(key_size), number(value_size), read_bytes, kHalf), times);
}

// Runs the indexer, if the layer has one. False where there are too few keys to choose from.
bool Step::choose_keys(const Mixer& m, const Span& span, double times) const {
  if (m.index_top == 0 || span.cached_tokens + number(span.new_tokens) <= number(m.index_top)) return false;
  if (m.index_heads == 0) return true;
  const double share = 1 / number(std::max<Count>(1, m.stride) * layout_.pcp);
  Scores index = scores_of(span, m.index_heads, 1, 0);
  index.visible_keys *= share;
  const double read = keys_read(span, 0) * share * index_key_bytes(m, layout_);
  sink_(Part::attention, attention_work(index, number(m.index_size), 0, read, kHalf), times);
  if (m.form == Mixer::Form::softmax) return true;  // it chooses among whole blocks, which are few
  const double scored = index.sequences * index.queries * index.visible_keys;
  sink_(Part::attention, top_k_work(scored, number(m.index_top / std::max<Count>(1, m.stride))), times);
  return true;
}

void Step::pooled_attention(const Mixer& m, const Span& span, double times) const {
  choose_keys(m, span, times);
  Scores scores = scores_of(span, m.heads, 1, m.window);
  double keys = keys_read(span, m.window);
  if (m.stride > 0) {
    scores.visible_keys += visible_keys(span, m.index_top) / number(m.stride);
    keys += keys_read(span, m.index_top) / number(m.stride);
  }
  attend(scores, m.key_size, m.value_size, keys * entry_bytes(m, layout_), times);
}

void Step::latent_attention(const Mixer& m, const Span& span, double times) const {
  if (choose_keys(m, span, times) || decodes(number(span.new_tokens))) {
    // The up-projection is folded into the queries, and all heads read the one latent vector.
    const double read = keys_read(span, m.index_top) * entry_bytes(m, layout_);
    return attend(scores_of(span, m.heads, 1, m.index_top), entry_size(m), m.latent_rank, read, times);
  }
  if (span.cached_tokens > 0) {
    const Matrix up{m.latent_rank, m.heads * (m.key_size + m.value_size), false};
    linear(Part::attention, up, layout_.attention, number(span.sequences) * span.cached_tokens, times);
  }
  const Count size = m.key_size + m.rotary_size;
  const double read = keys_read(span, 0) * number(m.heads * (size + m.value_size)) * 2;
  attend(scores_of(span, m.heads, m.heads, 0), size, m.value_size, read, times);
}

void Step::linear_attention(const Mixer& m, const Span& span, double times) const {
  // Any draft may be the last to be kept, so a decode reads one state and writes one for each token.
  const double states =
      number(span.sequences) * (decodes(number(span.new_tokens)) ? number(1 + span.new_tokens) / 2 : 1);
  const DeltaRule sizes{rows_of(span.sequences * span.new_tokens) * number(m.heads), number(span.new_tokens),
                        number(m.key_size), number(m.value_size), states * state_bytes(m)};
  sink_(Part::attention, delta_rule_work(sizes), times);
}

void Step::attention(const Layers& layers, const Span& span) const {
  if (span.sequences <= 0 || span.new_tokens <= 0) return;
  const Mixer m = share_of(layers.mixer, layout_.tp);
  const auto times = number(layers.count);
  if (m.form == Mixer::Form::linear) return linear_attention(m, span, times);
  if (layout_.cache_spread() > 1 && span.cached_tokens > 0 && !decodes(number(span.new_tokens))) {
    const double keys = keys_read(span, 0) / number(m.form == Mixer::Form::pooled ? std::max<Count>(1, m.stride) : 1);
    exchange(Collective::all_gather, keys * entry_bytes(m, layout_), layout_.cache_spread(), times);
  }
  if (m.form == Mixer::Form::latent) return latent_attention(m, span, times);
  if (m.form == Mixer::Form::pooled) return pooled_attention(m, span, times);
  const Count limit = choose_keys(m, span, times) ? m.index_top : m.window;
  Scores scores = scores_of(span, m.heads, m.key_heads, limit);
  if (!m.causal) scores.visible_keys = limit > 0 ? std::min(scores.queries, number(limit)) : scores.queries;
  const double bytes = m.causal ? entry_bytes(m, layout_) : 2 * number(m.key_heads * (m.key_size + m.value_size));
  attend(scores, m.key_size, m.value_size, keys_read(span, limit) * bytes, times);
}

}  // namespace foothill

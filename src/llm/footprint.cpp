// The weights and caches of a Deployment.
#include <algorithm>

#include "llm/deployment.h"

namespace foothill {
namespace {

double bytes_of(const std::vector<Matrix>& matrices, const Precision& precision) {
  double bytes = 0;
  for (const Matrix& m : matrices)
    bytes += static_cast<double>(m.depth * m.columns) * (m.quantised ? precision.bytes : 2);
  return bytes;
}

// As in vLLM, the layers that are left over go to the stages before the last.
Count first_layer(Count layers, int stages, int stage) {
  const Count spare = layers % stages;
  return layers / stages * stage + std::clamp<Count>(stage - (stages - 1 - spare), 0, spare);
}

}  // namespace

double Deployment::layer_bytes(const Layers& l) const {
  const Count held = l.mlp.experts > 0 ? l.mlp.experts + layout_.redundant_experts : 0;
  const double experts = layout_.experts.bytes * static_cast<double>(held * l.mlp.expert_parameters(model_.hidden));
  return bytes_of(matrices_of(share_of(l.mixer, layout_.tp), model_.hidden, layout_.output_share()),
                  layout_.of(l.mixer)) +
         bytes_of(matrices_of(l.mlp, model_.hidden, layout_.tp_of(l.mlp)), layout_.of(l.mlp)) +
         experts / (layout_.ep * layout_.expert_tp()) +
         2 * static_cast<double>(l.norms * model_.hidden + l.small_parameters);
}

double Deployment::table_bytes(int PartTp::*part) const {
  const Count rows = (model_.vocabulary + layout_.tp_of(part) - 1) / layout_.tp_of(part);
  return (part == &PartTp::head ? layout_.head.bytes : 2) * static_cast<double>(rows * model_.hidden);
}

// Each layer has a projection that joins a hidden state and an embedding. The model's embeddings are shared if they
// are on this stage. Multi-token prediction keeps a copy of one table, unless its attention is latent.
double Deployment::draft_bytes() const {
  if (!layout_.drafts) return 0;
  const bool has_copy = model_.draft_layers > 0 && model_.draft.mixer.form != Mixer::Form::latent;
  const auto join = static_cast<double>(4 * model_.hidden * model_.hidden);
  return static_cast<double>(model_.draft.count) * (layer_bytes(model_.draft) + join) +
         ((has_copy ? 1 : 0) + (layout_.pp > 1 ? 1 : 0)) * table_bytes(&PartTp::embedding);
}

// Layers that are alike are taken to be neighbours.
double Deployment::stage_bytes(int stage) const {
  const Count begin = first_layer(model_.layers(), layout_.pp, stage);
  const Count end = first_layer(model_.layers(), layout_.pp, stage + 1);
  double bytes = stage == 0 ? table_bytes(&PartTp::embedding) : 0;
  Count before = 0;
  for (const Layers& l : model_.stack) {
    const Count held = std::min(end, before + l.count) - std::max(begin, before);
    if (held > 0) bytes += static_cast<double>(held) * layer_bytes(l);
    before += l.count;
  }
  if (stage + 1 < layout_.pp) return bytes;
  const bool is_shared = stage == 0 && model_.tied_embeddings && layout_.head.bits == 16;
  return bytes + (model_.generates && !is_shared ? table_bytes(&PartTp::head) : 0) + draft_bytes();
}

double Deployment::weight_bytes() const {
  double bytes = 0;
  for (int stage = 0; stage < layout_.pp; ++stage) bytes = std::max(bytes, stage_bytes(stage));
  for (std::size_t index = 0; layout_.towers && index < model_.towers.size(); ++index) {
    bytes += tower(index).weight_bytes();
  }
  return bytes + 2 * static_cast<double>(model_.hidden + model_.small_parameters);
}

std::vector<LayerCache> Deployment::caches() const {
  std::vector<LayerCache> found;
  const auto add = [&](const Layers& l, double share) {
    const auto own = caches_of(share_of(l.mixer, layout_.tp), layout_, static_cast<double>(l.count) * share);
    found.insert(found.end(), own.begin(), own.end());
  };
  // The last stage has the draft head, and none of the layers that are left over.
  const Count held = (model_.layers() + (layout_.drafts ? 0 : layout_.pp - 1)) / layout_.pp;
  for (const Layers& l : model_.stack) add(l, static_cast<double>(held) / static_cast<double>(model_.layers()));
  if (layout_.drafts) add(model_.draft, 1);
  return found;
}

double Deployment::kv_bytes_per_token() const {
  double bytes = 0;
  for (const LayerCache& cache : caches()) bytes += cache.window > 0 ? 0 : cache.layers * cache.bytes_per_token;
  return bytes;
}

double Deployment::kv_bytes(Count tokens) const {
  double bytes = 0;
  for (const LayerCache& cache : caches()) {
    const auto kept = static_cast<double>(cache.window > 0 ? std::min(tokens, cache.window) : tokens);
    bytes += cache.layers * (kept * cache.bytes_per_token + cache.state_bytes);
  }
  return bytes;
}

}  // namespace foothill

#include "llm/architecture.h"

#include <algorithm>
#include <cmath>

namespace foothill {
namespace {

template <typename Of>
Count total(const Architecture& model, Of of) {
  Count sum = 0;
  for (const Layers& layers : model.stack) sum += layers.count * of(layers);
  return sum;
}

Count size_of(const std::vector<Matrix>& matrices) {
  Count sum = 0;
  for (const Matrix& matrix : matrices) sum += matrix.depth * matrix.columns;
  return sum;
}

Matrix output_of(Count depth, Count hidden) { return {.depth = depth, .columns = hidden, .has_own_tp = true}; }

std::vector<Matrix> softmax_matrices(const Mixer& m, Count hidden) {
  const Count queries = m.heads * m.key_size * (m.output_gate ? 2 : 1);
  const Count keys = m.key_heads * (m.key_size + (m.values_are_keys ? 0 : m.value_size));
  return {{hidden, queries + keys + (m.index_heads + 1) * m.index_size}, output_of(m.heads * m.value_size, hidden)};
}

std::vector<Matrix> latent_matrices(const Mixer& m, Count hidden) {
  const Count queries = m.heads * (m.key_size + m.rotary_size);
  const Count query_source = m.query_rank > 0 ? m.query_rank : hidden;
  std::vector<Matrix> matrices{{hidden, m.query_rank + m.latent_rank + m.rotary_size},
                               {query_source, queries},
                               {m.latent_rank, m.heads * (m.key_size + m.value_size), false},
                               output_of(m.heads * m.value_size, hidden)};
  if (m.output_gate) matrices.push_back({hidden, m.heads * m.value_size});
  if (m.index_heads > 0) {
    matrices.push_back({query_source, m.index_heads * m.index_size});
    matrices.push_back({hidden, (m.stride > 0 ? 2 : 1) * m.index_size + m.index_heads, false});
  }
  return matrices;
}

// Pooling takes a value and a weight from each token.
std::vector<Matrix> pooled_matrices(const Mixer& m, Count hidden) {
  std::vector<Matrix> matrices{{hidden, m.query_rank + m.key_size},
                               {m.query_rank, m.heads * m.key_size},
                               {m.heads * m.value_size, m.output_rank, false},
                               output_of(m.output_groups * m.output_rank, hidden)};
  if (m.stride > 0) matrices.push_back({hidden, 2 * m.overlap() * (m.key_size + m.index_size) + m.index_heads, false});
  if (m.index_heads > 0) matrices.push_back({m.query_rank, m.index_heads * m.index_size});
  return matrices;
}

// Queries, keys, values and a gate; then a step size for each head, and the decay.
std::vector<Matrix> linear_matrices(const Mixer& m, Count hidden) {
  const Count values = m.heads * m.value_size;
  const Count low_ranks = m.output_gate ? 1 : 2;
  std::vector<Matrix> matrices{{hidden, 2 * m.key_heads * m.key_size + (m.output_gate ? 2 : 1) * values},
                               {hidden, m.heads + (m.decay_rank > 0 ? low_ranks * m.decay_rank : m.heads), false},
                               output_of(values, hidden)};
  if (m.decay_rank > 0) matrices.push_back({m.decay_rank, low_ranks * values, false});
  return matrices;
}

// Where a token meets `experts` of a layer's routed ones.
Count own_parameters(const Architecture& model, Count Mlp::*experts) {
  const Count hidden = model.hidden;
  const Count tables = model.generates && !model.tied_embeddings ? 2 : 1;
  return tables * model.vocabulary * hidden + hidden + model.small_parameters + total(model, [&](const Layers& l) {
           return size_of(matrices_of(l.mixer, hidden)) + size_of(matrices_of(l.mlp, hidden, 1)) +
                  l.mlp.*experts * l.mlp.expert_parameters(hidden) + l.norms * hidden + l.small_parameters;
         });
}

}  // namespace

Count Architecture::layers() const {
  return total(*this, [](const Layers&) { return 1; });
}

Count Architecture::moe_layers() const {
  return total(*this, [](const Layers& layers) { return layers.mlp.experts > 0 ? 1 : 0; });
}

Count Architecture::heads() const {
  Count most = 0;
  for (const Layers& layers : stack) most = std::max(most, layers.mixer.heads);
  return most;
}

Count Architecture::experts() const {
  Count most = 0;
  for (const Layers& layers : stack) most = std::max(most, layers.mlp.experts);
  return most;
}

Count Architecture::parameters() const {
  Count sum = own_parameters(*this, &Mlp::experts);
  for (const Architecture& tower : towers) sum += tower.parameters();
  return sum;
}

Count Architecture::active_parameters() const { return own_parameters(*this, &Mlp::top_k); }

Mixer share_of(Mixer mixer, Count tp) {
  mixer.heads /= tp;
  mixer.key_heads = std::max<Count>(1, mixer.key_heads / tp);
  mixer.output_groups = (mixer.output_groups + tp - 1) / tp;
  if (mixer.form == Mixer::Form::softmax) mixer.index_heads = (mixer.index_heads + tp - 1) / tp;
  return mixer;
}

std::vector<Matrix> matrices_of(const Mixer& m, Count hidden, double output_share) {
  std::vector<Matrix> matrices = m.form == Mixer::Form::latent   ? latent_matrices(m, hidden)
                                 : m.form == Mixer::Form::linear ? linear_matrices(m, hidden)
                                 : m.form == Mixer::Form::pooled ? pooled_matrices(m, hidden)
                                                                 : softmax_matrices(m, hidden);
  for (Matrix& matrix : matrices) {
    if (matrix.has_own_tp) matrix.depth = std::llround(std::ceil(static_cast<double>(matrix.depth) * output_share));
  }
  return matrices;
}

std::vector<Matrix> matrices_of(const Mlp& mlp, Count hidden, Count tp) {
  std::vector<Matrix> matrices;
  const Count size = (mlp.size + tp - 1) / tp;
  if (size > 0)
    matrices = {{.depth = hidden, .columns = (mlp.gated ? 2 : 1) * size, .has_own_tp = true}, output_of(size, hidden)};
  if (mlp.experts > 0) matrices.push_back({hidden, mlp.experts, false});
  if (mlp.expert_rank > 0) matrices.insert(matrices.end(), {{hidden, mlp.expert_rank}, {mlp.expert_rank, hidden}});
  return matrices;
}

}  // namespace foothill

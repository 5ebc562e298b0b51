#include "llm/architecture.h"

#include <algorithm>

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

std::vector<Matrix> latent_matrices(const Mixer& m, Count hidden) {
  const Count queries = m.heads * (m.key_size + m.rotary_size);
  const Count query_source = m.query_rank > 0 ? m.query_rank : hidden;
  std::vector<Matrix> matrices{{hidden, m.query_rank + m.latent_rank + m.rotary_size},
                               {query_source, queries},
                               {m.latent_rank, m.heads * (m.key_size + m.value_size), false},
                               {m.heads * m.value_size, hidden}};
  if (m.index_heads > 0) {
    matrices.push_back({query_source, m.index_heads * m.index_size});
    matrices.push_back({hidden, m.index_size + m.index_heads, false});
  }
  return matrices;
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
  return (tied_embeddings ? 1 : 2) * vocabulary * hidden + hidden + small_parameters +
         total(*this, [&](const Layers& l) {
           return size_of(matrices_of(l.mixer, hidden)) + size_of(matrices_of(l.mlp, hidden, 1)) +
                  3 * l.mlp.experts * l.mlp.expert_size * hidden + l.norms * hidden + l.small_parameters;
         });
}

Count Architecture::active_parameters() const {
  return parameters() -
         total(*this, [&](const Layers& l) { return 3 * (l.mlp.experts - l.mlp.top_k) * l.mlp.expert_size * hidden; });
}

Mixer share_of(Mixer mixer, Count tp) {
  mixer.heads /= tp;
  mixer.key_heads = std::max<Count>(1, mixer.key_heads / tp);
  return mixer;
}

std::vector<Matrix> matrices_of(const Mixer& m, Count hidden) {
  if (m.form == Mixer::Form::latent) return latent_matrices(m, hidden);
  const Matrix output{m.heads * m.value_size, hidden};
  if (m.form == Mixer::Form::linear) {  // queries, keys, values and a gate; then a decay and a step size for each head
    return {{hidden, 2 * (m.key_heads * m.key_size + m.heads * m.value_size)}, {hidden, 2 * m.heads, false}, output};
  }
  const Count queries = m.heads * m.key_size * (m.output_gate ? 2 : 1);
  return {{hidden, queries + m.key_heads * (m.key_size + (m.values_are_keys ? 0 : m.value_size))}, output};
}

std::vector<Matrix> matrices_of(const Mlp& mlp, Count hidden, Count tp) {
  std::vector<Matrix> matrices;
  const Count size = (mlp.size + tp - 1) / tp;
  if (size > 0) matrices = {{hidden, (mlp.gated ? 2 : 1) * size}, {size, hidden}};
  if (mlp.experts > 0) matrices.push_back({hidden, mlp.experts, false});
  return matrices;
}

}  // namespace foothill

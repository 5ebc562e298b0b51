#include "llm/cache.h"

#include <algorithm>

namespace foothill {

Count entry_size(const Mixer& m) {
  if (m.form == Mixer::Form::linear || !m.causal) return 0;
  if (m.form == Mixer::Form::pooled) return m.key_size;
  return m.form == Mixer::Form::latent ? m.latent_rank + m.rotary_size : m.key_heads * (m.key_size + m.value_size);
}

double entry_bytes(const Mixer& m, const Layout& layout) {
  return static_cast<double>(entry_size(m)) * layout.cache_bits / 8;
}

double index_key_bytes(const Mixer& m, const Layout& layout) {
  return static_cast<double>(m.index_size) * (m.form == Mixer::Form::pooled ? 8 : layout.index_cache_bits) / 8;
}

double state_bytes(const Mixer& m) {
  if (m.form != Mixer::Form::linear) return 0;
  const Count channels = 2 * m.key_heads * m.key_size + m.heads * m.value_size;
  return static_cast<double>(4 * m.heads * m.key_size * m.value_size + 2 * channels * (m.convolution_width - 1));
}

std::vector<LayerCache> caches_of(const Mixer& m, const Layout& layout, double layers) {
  if (!m.causal) return {};
  const auto stride = static_cast<double>(std::max<Count>(1, m.stride));
  const double entry = entry_bytes(m, layout) / layout.cache_spread();
  const double index = index_key_bytes(m, layout) / stride / layout.pcp;  // dcp leaves each device all of these
  if (m.form != Mixer::Form::pooled) return {{layers, entry + index, m.window, state_bytes(m)}};
  if (m.stride == 0) return {{layers, entry, m.window}};
  // Until it is pooled, a token keeps a value and a weight, in fp32.
  const auto waiting = static_cast<double>(8 * m.overlap() * (m.key_size + m.index_size)) / layout.cache_spread();
  return {{layers, entry, m.window}, {layers, entry / stride + index}, {layers, waiting, m.overlap() * m.stride}};
}

}  // namespace foothill

#pragma once

#include "llm/layout.h"

namespace foothill {

// What each of some layers that are alike keeps of a sequence, on the fullest device.
struct LayerCache {
  double layers = 0;
  double bytes_per_token = 0;
  Count window = 0;  // 0 for none
  double state_bytes = 0;
};

// These take one device's share of a mixer.
// The numbers that are cached with a key, the indexer's apart.
Count entry_size(const Mixer& share);
double entry_bytes(const Mixer& share, const Layout& layout);
double index_key_bytes(const Mixer& share, const Layout& layout);
double state_bytes(const Mixer& share);
// A pooled layer has several caches, and an encoder has none.
std::vector<LayerCache> caches_of(const Mixer& share, const Layout& layout, double layers);

}  // namespace foothill

#pragma once

#include <span>
#include <vector>

#include "cost/model.h"
#include "llm/cache.h"
#include "llm/step.h"

namespace foothill {

// Kernels of a step that are alike.
struct PricedWork {
  Part part;
  Work work;
  Price price;  // of one
  double times;
};

// A model laid out on devices. Figures are for one data-parallel rank; the others are taken to run a like batch.
// Times are predicted device seconds through all pipeline stages, without the host's.
// A step takes token_seconds + head_seconds + the attention_seconds of each span.
class Deployment {
 public:
  // Throws std::invalid_argument where misfit() has something to say.
  Deployment(Architecture architecture, Layout layout, CostModel costs);

  double token_seconds(Count tokens) const;
  double head_seconds(Count sampled) const;
  double attention_seconds(const Span& span) const;
  double step_seconds(std::span<const Span> spans, Count sampled) const;
  std::vector<PricedWork> step_kernels(std::span<const Span> spans, Count sampled) const;
  // One pass of the draft head, which runs one of its layers.
  double draft_seconds(const Span& span) const;
  std::vector<PricedWork> draft_kernels(const Span& span) const;
  // From one device to a device of another instance.
  double transfer_seconds(double bytes) const;
  // The kernels that an eager host issues for a decode step, over all stages.
  Count launches_per_step() const;

  // These are for the fullest device.
  double weight_bytes() const;
  std::vector<LayerCache> caches() const;
  // Of the layers whose cache grows without end.
  double kv_bytes_per_token() const;
  // One sequence's whole cache, windows and states included.
  double kv_bytes(Count tokens) const;
  double activation_bytes(Count tokens) const;

  // One of the model's towers, on the same devices and in 16 bits.
  Deployment tower(std::size_t index) const;

  const Architecture& architecture() const { return model_; }
  const Layout& layout() const { return layout_; }
  const Chip& chip() const { return costs_.chip(); }

 private:
  void emit_tokens(const Step& step, Count tokens) const;
  void emit_step(const Step& step, std::span<const Span> spans, Count sampled) const;
  void emit_draft(const Step& step, const Span& span) const;
  template <typename Emit>
  double seconds_of(Emit emit) const;
  template <typename Emit>
  std::vector<PricedWork> listed(Emit emit) const;
  double layer_bytes(const Layers& layers) const;
  double table_bytes(int PartTp::*part) const;
  double draft_bytes() const;
  double stage_bytes(int stage) const;

  Architecture model_;
  std::vector<Layers> mixers_;
  Layout layout_;
  CostModel costs_;
};

}  // namespace foothill

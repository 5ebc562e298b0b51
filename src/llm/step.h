#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "llm/layout.h"
#include "ops/row.h"

namespace foothill {

// Sequences of one step that are alike, or that are given by their means.
struct Span {
  Count sequences = 1;
  Count new_tokens = 1;      // each: 1 for a plain decode, 1 + k with drafts, a chunk in prefill
  double cached_tokens = 0;  // each, before this step
};

enum class Part : std::uint8_t { projections, attention, mlp, experts, head, vector, communication };
std::string_view name(Part part);

// Takes the kernels that one device launches, each with how often it does.
using Sink = std::function<void(Part, const Work&, double times)>;

// The kernels of an engine's step, fused as vllm-ascend fuses them.
class Step {
 public:
  Step(const Architecture& model, const Layout& layout, Sink sink)
      : model_(model), layout_(layout), sink_(std::move(sink)) {}

  // The embedding, and the hand-overs between pipeline stages.
  void entry(Count tokens) const;
  // The layers' work that depends only on the number of tokens: that of their mixers, and all the rest.
  void mix(const Layers& layers, Count tokens) const;
  void tokens(const Layers& layers, Count tokens) const;
  void attention(const Layers& layers, const Span& span) const;
  // The final norm, the LM head and sampling.
  void head(Count sampled, Sampling sampling) const;

 private:
  void linear(Part part, const Matrix& matrix, const Precision& precision, double rows, double times) const;
  void vector(const OpRow& op, double rows, Count width, double bytes_each, double times,
              DType dtype = DType::bfloat16) const;
  void exchange(Collective collective, double bytes, int ranks, double times, int stride = 1) const;
  void experts(const Mlp& mlp, Count tokens, double times) const;
  void sample(double rows, Sampling sampling) const;
  void hyper_connections(double rows, double times) const;
  // Of one device: context parallelism gives each group its part of a step's tokens.
  double rows_of(Count tokens) const;
  // For a part that `split` devices share: the rows that each multiplies, how it gets them, and how it sums them.
  double rows_in(int split, double rows) const;
  void gather(int split, double rows, double times) const;
  void reduce(int split, double rows, double times) const;

  void attend(Scores scores, Count key_size, Count value_size, double read_bytes, double times) const;
  bool choose_keys(const Mixer& mixer, const Span& span, double times) const;
  void pooled_attention(const Mixer& mixer, const Span& span, double times) const;
  void latent_attention(const Mixer& mixer, const Span& span, double times) const;
  void linear_attention(const Mixer& mixer, const Span& span, double times) const;

  const Architecture& model_;
  const Layout& layout_;
  Sink sink_;
};

}  // namespace foothill

#pragma once

#include <cstdint>
#include <vector>

namespace foothill {

using Count = std::int64_t;

// How a layer mixes tokens.
struct Mixer {
  enum class Form : std::uint8_t {
    softmax,  // multi-head or grouped-query attention
    latent,   // keys and values come from one cached low-rank vector
    linear,   // a gated delta rule over a state of fixed size
    pooled,   // one vector is both key and value: for each token of a window, and for each `stride` tokens before
  };

  // Of queries and keys.
  enum class Norms : std::uint8_t { none, by_head, across_heads };

  Form form = Form::softmax;
  Norms norms = Norms::none;
  Count heads = 0;
  Count key_heads = 0;
  Count key_size = 0;  // latent: the part without rotary embedding
  Count value_size = 0;
  Count window = 0;              // 0 for none
  bool causal = true;            // an encoder is not, and keeps no cache
  bool output_gate = false;      // a projection of full rank gates the output
  bool values_are_keys = false;  // there is no value projection

  Count query_rank = 0;  // latent and pooled; 0 for a full-rank query
  Count latent_rank = 0;
  Count rotary_size = 0;

  // Pooled: each group of heads has its own projection to `output_rank`.
  Count output_groups = 0;
  Count output_rank = 0;
  Count stride = 0;  // the tokens that are pooled into a key, the indexer's too; 0 for none

  // Sparse: an indexer scores every key, and attention sees the best `index_top`. A layer without an indexer takes
  // an earlier layer's choice.
  Count index_heads = 0;
  Count index_size = 0;
  Count index_top = 0;

  Count convolution_width = 0;  // linear
  Count decay_rank = 0;         // linear: of a decay for each channel; 0 where a head has one decay

  // At the finest stride, each pooled key also covers the tokens of the one before.
  Count overlap() const { return stride == 4 ? 2 : 1; }
  bool operator==(const Mixer&) const = default;
};

struct Mlp {
  Count size = 0;  // of the dense MLP, or of the shared experts together
  bool gated = true;
  Count experts = 0;
  Count top_k = 0;
  Count expert_size = 0;
  Count expert_rank = 0;  // of what the routed experts read and write; 0 for the hidden size

  Count expert_width(Count hidden) const { return expert_rank > 0 ? expert_rank : hidden; }
  Count expert_parameters(Count hidden) const { return 3 * expert_size * expert_width(hidden); }
};

// Layers that are alike.
struct Layers {
  Count count = 0;
  Mixer mixer;
  Mlp mlp;
  Count norms = 2;             // over the hidden size
  Count small_parameters = 0;  // of one layer, apart from those norms: biases, head norms and the like
};

// A decoder-only language model, or an encoder.
struct Architecture {
  Count hidden = 0;
  Count vocabulary = 0;
  Count max_positions = 0;
  bool tied_embeddings = false;
  bool generates = true;       // an encoder, or a model with a classifier for a head, does not
  Count draft_layers = 0;      // for multi-token prediction, in the checkpoint
  Count small_parameters = 0;  // outside the layers, apart from the final norm
  Count streams = 1;           // copies of the residual, which hyper-connections mix
  std::vector<Layers> stack;
  Layers draft;                      // of the head that speculative decoding loads
  std::vector<Architecture> towers;  // the encoders of images and sound

  Count layers() const;
  Count moe_layers() const;
  Count heads() const;
  Count experts() const;
  // With the towers, and without the draft head.
  Count parameters() const;
  // Those that one token of text meets.
  Count active_parameters() const;
};

// A weight matrix, or one device's share of it.
struct Matrix {
  Count depth;
  Count columns;
  bool quantised = true;    // false for the small ones that quantisers leave alone
  bool has_own_tp = false;  // it is a mixer's output or a dense MLP's, which other devices than the tp group may split
};

// What each of `tp` devices holds. Key heads are copied where there are fewer than devices.
Mixer share_of(Mixer mixer, Count tp);
// The device holds `output_share` times as much of the output projection as its heads would give it.
std::vector<Matrix> matrices_of(const Mixer& mixer, Count hidden, double output_share = 1);
// The dense part and the router; not the routed experts.
std::vector<Matrix> matrices_of(const Mlp& mlp, Count hidden, Count tp);

}  // namespace foothill

#pragma once

#include <string>

#include "launch/dtype.h"
#include "llm/architecture.h"

namespace foothill {

// Of the matrices of one part of a model.
struct Precision {
  int bits = 16;
  double bytes = 2;  // that a weight takes, with its share of the scales; a mean, where layers differ
  DType arithmetic = DType::bfloat16;
};

// How the next token is picked. A filter is top-k or top-p, for which the engines sort the whole vocabulary.
enum class Sampling : std::uint8_t { greedy, random, filtered };

// How many devices split a part, or 0 for the usual number. More than tp pool the tokens of several data-parallel
// ranks; fewer hold copies, and share the tokens of one.
struct PartTp {
  int embedding = 0;
  int o_proj = 0;
  int mlp = 0;
  int shared_experts = 0;
  int experts = 0;  // each of them
  int head = 0;
  int vision = 0;
};

// How a model is spread over tp x dp x pp x pcp devices, and in what precision.
struct Layout {
  int tp = 1;
  int dp = 1;
  // With 1, each data-parallel rank has all experts, split as a dense MLP is. With more, the devices of a
  // stage share one set: so many groups of experts, each split over the remaining factor.
  int ep = 1;
  int pp = 1;
  PartTp part_tp;
  Count redundant_experts = 0;  // copies, in each layer

  // Context parallelism spreads each sequence's cache: over `dcp` devices of the tp group, and `pcp` such groups.
  int dcp = 1;
  int pcp = 1;
  // Up to so many tokens of a step are sent to their experts. Of more, every device gets them all.
  Count most_dispatched_tokens = 0;
  Sampling sampling = Sampling::filtered;
  bool drafts = false;  // a draft head is loaded
  bool towers = true;   // so are the encoders of images

  Precision attention;
  Precision linear_attention;
  Precision mlp;
  Precision shared_experts;
  Precision experts;
  Precision head;
  int cache_bits = 16;
  int index_cache_bits = 16;  // of sparse attention's indexer

  const Precision& of(const Mixer& mixer) const {
    return mixer.form == Mixer::Form::linear ? linear_attention : attention;
  }
  const Precision& of(const Mlp& dense) const { return dense.experts > 0 ? shared_experts : mlp; }
  int devices() const { return tp * dp * pp * pcp; }
  int stage_devices() const { return tp * dp * pcp; }
  int tp_of(int PartTp::*part) const { return part_tp.*part > 0 ? part_tp.*part : tp; }
  int tp_of(const Mlp& dense) const { return tp_of(dense.experts > 0 ? &PartTp::shared_experts : &PartTp::mlp); }
  double output_share() const { return static_cast<double>(tp) / tp_of(&PartTp::o_proj); }
  // How many devices split one expert.
  int expert_tp() const { return part_tp.experts > 0 ? part_tp.experts : ep == 1 ? tp * pcp : stage_devices() / ep; }
  bool dispatches(Count tokens) const { return ep > 1 && expert_tp() == 1 && tokens <= most_dispatched_tokens; }
  // Newer engines count the pcp groups into dcp, which then need not divide tp.
  int dcp_in_group() const { return tp % dcp == 0 ? dcp : dcp / pcp; }
  // How many devices split one sequence's cache.
  int cache_spread() const { return dcp_in_group() * pcp; }
};

// Why the layout cannot hold the model, or nothing.
std::string misfit(const Architecture& model, const Layout& layout);

}  // namespace foothill

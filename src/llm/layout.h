#pragma once

#include <string>

#include "launch/dtype.h"
#include "llm/architecture.h"

namespace foothill {

// How a model is spread over tp x dp x pp devices, and in what precision.
struct Layout {
  int tp = 1;
  int dp = 1;
  // With 1, each data-parallel rank has all experts, split as a dense MLP is. With more, the tp x dp devices of a
  // stage share one set: so many groups of experts, each split over the remaining factor.
  int ep = 1;
  int pp = 1;

  int weight_bits = 16;
  DType arithmetic = DType::bfloat16;  // of the quantised matrices
  int cache_bits = 16;

  int devices() const { return tp * dp * pp; }
  // How many devices split one expert.
  int expert_tp() const { return ep == 1 ? tp : tp * dp / ep; }
};

// Why the layout cannot hold the model, or nothing.
std::string misfit(const Architecture& model, const Layout& layout);

}  // namespace foothill

#pragma once

#include <vector>

#include "cost/work.h"

namespace foothill {

inline bool is_layer(const Work& work) { return work.kind == Kind::dynamic_linear || work.kind == Kind::expert_mlp; }

// The kernels that a layer launches.
std::vector<Work> kernels_of(const Work& layer);

}  // namespace foothill

#pragma once

#include "backend/dispatch/compute.h"

// Running without values. An operator is computed only if it is small and its inputs are present.
// Otherwise its shape-only kernel says what it would have returned, and nothing is written.
//
// A fused operator runs as it always does, and so checks its arguments and measures its work. It is
// the operators that it calls, and foothill's own kernels, that are skipped.
namespace foothill {

// Replaces the arguments with the results. `run` would compute them. The plan must not be `composed`.
void compute_or_skip(const Plan& plan, torch::jit::Stack& stack, Run run);

}  // namespace foothill

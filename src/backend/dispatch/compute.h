#pragma once

#include "backend/dispatch/plan.h"

namespace foothill {

// Replaces a stack of just the operator's arguments, all on the CPU, with its results.
void compute(const Plan& plan, torch::jit::Stack& stack);

// Without values, it is given each operator that is not `composed`, and a way to compute it.
using Run = c10::function_ref<void(torch::jit::Stack&)>;
void set_skipper(void (*given)(const Plan&, torch::jit::Stack&, Run));

}  // namespace foothill

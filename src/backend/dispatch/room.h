#pragma once

#include "backend/dispatch/plan.h"

namespace foothill {

// True only if that is plain from the arguments.
bool has_small_results(const Plan& plan, const Launch& launch);

// Raises the device's error if the results are sure not to fit it, so that the host need not compute them first.
void check_results_fit(const Plan& plan, const torch::jit::Stack& arguments, int device);

}  // namespace foothill

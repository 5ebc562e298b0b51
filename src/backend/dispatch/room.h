#pragma once

#include "backend/dispatch/plan.h"

namespace foothill {

// Raises the device's error if the results are sure not to fit it, so that the host need not compute them first.
void check_results_fit(const Plan& plan, const torch::jit::Stack& arguments, int device);

}  // namespace foothill

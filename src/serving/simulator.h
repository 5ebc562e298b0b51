#pragma once

#include <functional>
#include <vector>

#include "serving/outcome.h"
#include "serving/pool.h"
#include "serving/workload.h"

namespace foothill::serving {

// Is told every few thousand events what share of the run is done. It may throw, to end the run.
using Progress = std::function<void(double)>;

// Runs a workload against one pool, or against two: the first computes prompts, and the second pulls their caches
// and decodes. Others may join each. The same arguments give the same outcome.
Outcome simulate(const Workload& workload, const std::vector<Pool>& pools, bool log_steps = false,
                 const Progress& progress = {});

}  // namespace foothill::serving

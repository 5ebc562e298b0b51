#pragma once

#include "llm/deployment.h"
#include "serving/price_table.h"

namespace foothill::serving {

// The cost model's prices for a model on its devices. They keep a copy of the deployment.
StepCosts costs_of(const Deployment& deployment);

}  // namespace foothill::serving

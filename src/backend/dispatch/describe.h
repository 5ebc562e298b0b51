#pragma once

#include "backend/dispatch/plan.h"
#include "backend/dispatch/values.h"
#include "backend/runtime/contents.h"
#include "backend/runtime/tensors.h"

// PyTorch's arguments, as a launch's operands and attributes.
namespace foothill {

// Refuses a tensor that no kernel of the device would take.
void add_operand(Launch& launch, const at::Tensor& tensor, int position, Use use);

void add_arguments(Launch& launch, const Plan& plan, Arguments arguments);

// For runs without values.
Content worst_content(Arguments arguments);
Content content_of_indices(const Plan& plan, Arguments arguments);

// Narrows the first operand to the elements that the indices choose. `arguments` are on the CPU.
void add_picks(Launch& launch, const Plan& plan, Arguments arguments);

}  // namespace foothill

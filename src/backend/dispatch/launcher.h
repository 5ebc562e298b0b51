#pragma once

#include "backend/aten.h"

namespace foothill {

// Makes every operator that is one launch run on the device, and any other with a CPU kernel fall back to it.
void register_launches();

// As a boxed kernel.
void run_as_launch(const c10::OperatorHandle& handle, torch::jit::Stack* stack);

}  // namespace foothill

#pragma once

#include "backend/dispatch/plan.h"

namespace foothill {

// Calls an aten kernel so that it sums in fp32 and rounds once, as the device's units do and many of the CPU's do not.
void call_rounding_once(const Plan& plan, torch::jit::Stack& stack, void (*call)(const Plan&, torch::jit::Stack&));

}  // namespace foothill

#pragma once

#include <functional>

#include "backend/dispatch/plan.h"

// The launch that a fused operator would be, found as a run without values finds it. The device sees nothing of it.
namespace foothill {

// `call` makes stand-ins, and redispatches one operator on them to the device.
Launch traced_launch(const std::function<void()>& call);
at::Tensor stand_in(at::IntArrayRef sizes, at::IntArrayRef strides, at::ScalarType dtype);

// What the device does with that operator.
void trace(const Plan& plan, torch::jit::Stack& stack);

}  // namespace foothill

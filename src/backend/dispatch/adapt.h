#pragma once

#include <string_view>

#include "backend/dispatch/values.h"

// Where the device's kernel for one of PyTorch's operators takes other arguments than the CPU's, or computes otherwise.
namespace foothill {

using Kernel = c10::function_ref<void(torch::jit::Stack&)>;
// Calls the CPU's kernel with the arguments that make it do as the device's.
using Adapter = void (*)(torch::jit::Stack&, Kernel);

// For a name such as "aten::mm.out". Null for most.
Adapter adapter_for(std::string_view op);

// Whether it is a call of the exact GELU, for which the device runs the tanh form.
bool is_approximated(Adapter adapter, Arguments arguments);

// The one mixture that the device's products promote. The result has the dtype of the left side.
bool is_half_with_float(at::ScalarType one, at::ScalarType other);

}  // namespace foothill

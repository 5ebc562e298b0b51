#pragma once

#include <optional>
#include <string_view>

#include "backend/aten.h"

namespace foothill {

// The device refuses channels_last. PyTorch itself asks for it whenever strides happen to look that
// way, which they do here and not there, so only a request that would change `source` is refused.
// `source` may be undefined.
void vet_memory_format(std::string_view op, const at::Tensor& source, std::optional<at::MemoryFormat> format);

// Runs a composite operator whose own casts to float64 are none of the program's doing.
void with_inner_casts(const c10::OperatorHandle& handle, torch::jit::Stack* stack);

}  // namespace foothill

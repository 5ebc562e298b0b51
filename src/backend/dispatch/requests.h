#pragma once

#include <optional>
#include <string_view>

#include "backend/aten.h"

// The device's limits on dtypes and channels_last hold for what the program asks, not for the steps that PyTorch
// takes here on the way to something that the device does in one.
namespace foothill {

// While one lives, it is PyTorch that asks.
struct InnerCall {
  InnerCall();
  ~InnerCall();
  InnerCall(const InnerCall&) = delete;
  InnerCall& operator=(const InnerCall&) = delete;
};

bool is_inner_call();
bool program_is_asking();

// The device refuses channels_last. PyTorch itself asks for it whenever strides happen to look that
// way, which they do here and not there, so only a request that would change `source` is refused.
// `source` may be undefined.
void vet_memory_format(std::string_view op, const at::Tensor& source, std::optional<at::MemoryFormat> format);

// Runs a composite operator whose own casts to float64 are none of the program's doing.
void with_inner_casts(const c10::OperatorHandle& handle, torch::jit::Stack* stack);

}  // namespace foothill

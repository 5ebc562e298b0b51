#pragma once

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

// Runs a composite operator whose own casts to float64 are none of the program's doing.
void with_inner_casts(const c10::OperatorHandle& handle, torch::jit::Stack* stack);

}  // namespace foothill

#pragma once

#include "backend/dispatch/plan.h"

namespace foothill {

// While one lives, this thread's operators on CPU tensors are the device's work, not the program's.
class KernelScope {
 public:
  explicit KernelScope(int device);
  ~KernelScope();
  KernelScope(const KernelScope&) = delete;
  KernelScope& operator=(const KernelScope&) = delete;

 private:
  c10::impl::ExcludeDispatchKeyGuard below_autograd_;
  int outer_device_;
};

// The device of the innermost KernelScope, or -1.
int kernel_device();

// Replaces a stack of just the operator's arguments, all on the CPU, with its results.
void compute(const Plan& plan, torch::jit::Stack& stack);

}  // namespace foothill

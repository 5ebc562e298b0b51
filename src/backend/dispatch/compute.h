#pragma once

#include <span>

#include "backend/dispatch/plan.h"

namespace foothill {

// Without values, this key brings a kernel's own operators to skip.h. Of the keys that PyTorch leaves to
// others, it is the one that every release has and no library takes.
inline constexpr c10::DispatchKey kSkippingKey = c10::DispatchKey::TESTING_ONLY_GenericMode;

// While one lives, they go there, and large buffers take only address space.
struct Skipping {
  c10::impl::LocalDispatchKeySet outer = c10::impl::tls_local_dispatch_key_set();
  c10::impl::ForceDispatchKeyGuard guard{outer.included_.add(kSkippingKey),
                                         outer.excluded_ - c10::DispatchKeySet(kSkippingKey)};
};

// While one lives, operators inside a kernel are computed, and so must be given only what is present.
struct NoSkipping {
  c10::impl::ExcludeDispatchKeyGuard guard{kSkippingKey};
};

// While one lives, this thread's operators on CPU tensors are the device's work, not the program's.
class KernelScope {
 public:
  explicit KernelScope(int device, Launch* launch = nullptr);
  ~KernelScope();
  KernelScope(const KernelScope&) = delete;
  KernelScope& operator=(const KernelScope&) = delete;

 private:
  c10::impl::ExcludeDispatchKeyGuard below_autograd_;
  std::optional<Skipping> skipping_;
  int outer_device_;
  Launch* outer_launch_;
};

// The device of the innermost KernelScope, or -1.
int kernel_device();

// For a kernel that works on memory directly: whether it is to leave these results unwritten.
bool skips(std::initializer_list<at::Tensor> results);

// For a kernel to tell the launch that it runs for, if there is one, what only the values show.
void measure(std::string_view name, double amount);
// The operand that starts where `pattern` does is touched only at the pattern shifted by these elements.
void touches_only(const at::Tensor& pattern, std::span<const std::int64_t> offsets);

// Replaces a stack of just the operator's arguments, all on the CPU, with its results.
void compute(const Plan& plan, torch::jit::Stack& stack);

}  // namespace foothill

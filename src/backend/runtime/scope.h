#pragma once

#include <span>

#include "backend/aten.h"
#include "backend/runtime/inner_key.h"
#include "launch/launch.h"

namespace foothill {

// While one lives, this thread's operators on CPU tensors are the device's work, not the program's.
class KernelScope {
 public:
  explicit KernelScope(int device, Launch* launch = nullptr);
  ~KernelScope();
  KernelScope(const KernelScope&) = delete;
  KernelScope& operator=(const KernelScope&) = delete;

  const int device;
  Launch* const launch;
  bool is_trial = false;  // the operator has run already, so this draws no new numbers and makes no finding
  // Which elements of which result the device's kernel would leave undefined.
  std::vector<std::pair<std::size_t, at::Tensor>> left;

 private:
  c10::impl::ExcludeDispatchKeyGuard below_autograd_;
  std::optional<Intercepting> intercepting_;
  KernelScope* outer_;
};

// The device of the innermost KernelScope, or -1.
int kernel_device();
bool in_trial();

// For a kernel that works on memory directly: whether it is to leave these results unwritten.
bool skips(std::initializer_list<at::Tensor> results);

// The launch that the kernel runs for, to be told what only its values show; or null.
Launch* kernel_launch();
// The operand that starts where `pattern` does is touched only at the pattern shifted by these elements.
void touches_only(const at::Tensor& pattern, std::span<const std::int64_t> offsets);

}  // namespace foothill

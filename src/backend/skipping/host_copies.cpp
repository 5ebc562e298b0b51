#include "backend/skipping/host_copies.h"

#include <ATen/ops/copy_native.h>

#include "backend/runtime/scope.h"

namespace foothill {
namespace {

constexpr std::int64_t kMostCopied = 1 << 20;

at::Tensor& copy_unless_large(at::Tensor& to, const at::Tensor& from, bool non_blocking) {
  const bool is_skipped = to.numel() > kMostCopied && to.is_floating_point() && from.is_floating_point() &&
                          to.sizes() == from.sizes() && kernel_device() < 0;
  return is_skipped ? to : at::native::copy_(to, from, non_blocking);
}

}  // namespace

void skip_host_copies() {
  // Never destroyed, which would deregister it.
  auto* library = new torch::Library(torch::Library::IMPL, "aten", c10::DispatchKey::CPU, __FILE__, __LINE__);
  library->impl("copy_", TORCH_FN(copy_unless_large));
}

}  // namespace foothill

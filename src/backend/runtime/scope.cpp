#include "backend/runtime/scope.h"

#include "backend/runtime/contents.h"
#include "backend/runtime/device.h"
#include "backend/runtime/tensors.h"
#include "ops/row.h"

namespace foothill {
namespace {

thread_local KernelScope* innermost = nullptr;

void narrow_footprint(const at::Tensor& pattern, const at::Tensor& offsets) {
  const at::Tensor flat = offsets.to(at::kLong).contiguous();
  if (skips_values() && is_absent(content_of(flat))) return;
  touches_only(pattern, {flat.const_data_ptr<std::int64_t>(), static_cast<std::size_t>(flat.numel())});
}

void note_write(const at::Tensor& argument) {
  if (kernel_launch() == nullptr) return;
  for (Operand& operand : kernel_launch()->operands) {
    if (operand.footprint == footprint_of(argument)) operand.use = Use::update;
  }
}

void note_left(std::int64_t result, const at::Tensor& marks) {
  if (kernel_launch() != nullptr && !is_tracing() && machine().follows_unwritten())
    innermost->left.emplace_back(result, marks.clone());
}

}  // namespace

KernelScope::KernelScope(int device, Launch* launch)
    : device(device),
      launch(launch),
      below_autograd_(c10::autograd_dispatch_keyset_with_ADInplaceOrView | c10::autocast_dispatch_keyset),
      outer_(std::exchange(innermost, this)) {
  if (skips_values() || (launch != nullptr && launch->op->row->is_priced_from_inside())) intercepting_.emplace();
}

KernelScope::~KernelScope() {
  if (intercepting_ && outer_ == nullptr) forget_buffers();
  innermost = outer_;
}

int kernel_device() { return innermost != nullptr ? innermost->device : -1; }

bool in_trial() { return innermost != nullptr && innermost->is_trial; }

Launch* kernel_launch() { return innermost != nullptr ? innermost->launch : nullptr; }

bool skips(std::initializer_list<at::Tensor> results) {
  if (!skips_values() || !is_intercepting()) return false;
  for (const at::Tensor& result : results) {
    if (result.defined()) set_content(result, Content::zeros);
  }
  return true;
}

void touches_only(const at::Tensor& pattern, std::span<const std::int64_t> offsets) {
  if (kernel_launch() == nullptr || pattern.numel() == 0) return;
  for (Operand& operand : kernel_launch()->operands) {
    if (operand.picks || operand.footprint.start() != address_of(pattern.const_data_ptr())) continue;
    auto picks = std::make_shared<std::vector<std::int64_t>>(offsets.begin(), offsets.end());
    for (std::int64_t& pick : *picks) pick *= pattern.element_size();
    operand.picks = std::move(picks);
    operand.footprint = footprint_of(pattern);
    return;
  }
}

TORCH_LIBRARY_FRAGMENT(foothill, library) {
  library.def("touches_only", torch::dispatch(c10::DispatchKey::CPU, TORCH_FN(narrow_footprint)));
  library.def("overwrites", torch::dispatch(c10::DispatchKey::CPU, TORCH_FN(note_write)));
  library.def("leaves_undefined", torch::dispatch(c10::DispatchKey::CPU, TORCH_FN(note_left)));
}

}  // namespace foothill

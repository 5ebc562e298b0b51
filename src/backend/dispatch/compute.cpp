#include "backend/dispatch/compute.h"

#include "backend/dispatch/describe.h"
#include "backend/dispatch/skip.h"
#include "backend/runtime/contents.h"
#include "backend/runtime/generator.h"

namespace foothill {
namespace {

using torch::jit::Stack;

thread_local int running_device = -1;
thread_local Launch* running_launch = nullptr;

void call(const Plan& plan, Stack& stack) {
  (plan.substitute ? *plan.substitute : plan.handle)
      .redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &stack);
}

// fp16 or bf16, if every floating tensor has that type. Mixtures are left for the kernel to judge.
std::optional<at::ScalarType> half_type(const Stack& stack) {
  std::optional<at::ScalarType> common;
  bool mixed = false;
  for (const c10::IValue& value : stack) {
    each_tensor(value, [&](const at::Tensor& tensor) {
      if (!tensor.is_floating_point() || tensor.unsafeGetTensorImpl()->is_wrapped_number()) return;
      mixed |= common && *common != tensor.scalar_type();
      common = tensor.scalar_type();
    });
  }
  return !mixed && (common == at::kHalf || common == at::kBFloat16) ? common : std::nullopt;
}

// Below this, the conversions would cost more than the slow kernel does.
bool worth_widening(const Stack& stack) {
  constexpr std::int64_t kElements = 1024;
  return std::any_of(stack.begin(), stack.end(), [](const c10::IValue& value) {
    return value.isTensor() && value.toTensor().numel() >= kElements;
  });
}

// Computes in fp32 and rounds once, which is also what the device's units do.
void call_widened(const Plan& plan, Stack& stack, at::ScalarType half) {
  std::vector<std::pair<at::Tensor, at::Tensor>> written;
  for (std::size_t position = 0; position < stack.size(); ++position) {
    map_tensors(stack[position], [&](const at::Tensor& tensor) {
      if (tensor.scalar_type() != half) return tensor;
      at::Tensor wide = tensor.to(at::kFloat);
      if (plan.arguments[position].use != Use::read) written.emplace_back(tensor, wide);
      return wide;
    });
  }
  call(plan, stack);
  for (const auto& [narrow, wide] : written) narrow.resize_(wide.sizes()).copy_(wide);
  for (c10::IValue& result : stack) {
    map_tensors(result, [&](const at::Tensor& tensor) {
      for (const auto& [narrow, wide] : written) {
        if (wide.is_same(tensor)) return narrow;
      }
      return tensor.scalar_type() == at::kFloat ? tensor.to(half) : tensor;
    });
  }
}

void call_suitably(const Plan& plan, Stack& stack) {
  const auto half = plan.native && !plan.substitute ? half_type(stack) : std::nullopt;
  if (!half) return call(plan, stack);
  if (plan.slow_in_half && worth_widening(stack)) return call_widened(plan, stack, *half);
  // The device is made for half precision; some CPU kernels are not.
  Stack arguments = stack;
  try {
    call(plan, stack);
  } catch (const c10::Error& error) {
    if (error.msg().find("not implemented for '") == std::string::npos) throw;
    stack = std::move(arguments);
    call_widened(plan, stack, *half);
  }
}

void narrow_footprint(const at::Tensor& pattern, const at::Tensor& offsets) {
  const at::Tensor flat = offsets.to(at::kLong).contiguous();
  if (skips_values() && is_absent(content_of(flat))) return;
  touches_only(pattern, {flat.const_data_ptr<std::int64_t>(), static_cast<std::size_t>(flat.numel())});
}

}  // namespace

KernelScope::KernelScope(int device, Launch* launch)
    : below_autograd_(c10::autograd_dispatch_keyset_with_ADInplaceOrView | c10::autocast_dispatch_keyset),
      outer_device_(std::exchange(running_device, device)),
      outer_launch_(std::exchange(running_launch, launch)) {
  if (skips_values()) skipping_.emplace();
}

KernelScope::~KernelScope() {
  if (skipping_ && outer_device_ < 0) forget_buffers();
  running_device = outer_device_;
  running_launch = outer_launch_;
}

int kernel_device() { return running_device; }

bool skips(std::initializer_list<at::Tensor> results) {
  if (!c10::impl::tls_is_dispatch_key_included(kSkippingKey) || c10::impl::tls_is_dispatch_key_excluded(kSkippingKey))
    return false;
  for (const at::Tensor& result : results) {
    if (result.defined()) set_content(result, Content::zeros);
  }
  return true;
}

void measure(std::string_view name, double amount) {
  if (running_launch != nullptr) running_launch->measures.emplace_back(name, amount);
}

void touches_only(const at::Tensor& pattern, std::span<const std::int64_t> offsets) {
  if (running_launch == nullptr || pattern.numel() == 0) return;
  for (Operand& operand : running_launch->operands) {
    if (operand.picks || operand.footprint.start() != address_of(pattern.const_data_ptr())) continue;
    auto picks = std::make_shared<std::vector<std::int64_t>>(offsets.begin(), offsets.end());
    for (std::int64_t& pick : *picks) pick *= pattern.element_size();
    operand.picks = std::move(picks);
    operand.footprint = footprint_of(pattern);
    return;
  }
}

void compute(const Plan& plan, Stack& stack) {
  if (plan.generator >= 0)
    stack[plan.generator] = draw(stack[plan.generator].toOptional<at::Generator>(), running_device);
  if (plan.device >= 0) stack[plan.device] = c10::Device(c10::kCPU);

  if (plan.shortcut != nullptr && plan.shortcut(stack)) return;

  if (!skips_values() || plan.composed) return call_suitably(plan, stack);
  compute_or_skip(plan, stack, [&](Stack& own) { call_suitably(plan, own); });
}

TORCH_LIBRARY_FRAGMENT(foothill, library) {
  library.def("touches_only", torch::dispatch(c10::DispatchKey::CPU, TORCH_FN(narrow_footprint)));
}

}  // namespace foothill

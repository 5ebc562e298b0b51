#include "backend/dispatch/compute.h"

#include "backend/dispatch/values.h"
#include "backend/host/matmul.h"
#include "backend/runtime/generator.h"

namespace foothill {
namespace {

using torch::jit::Stack;

thread_local int running_device = -1;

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

}  // namespace

KernelScope::KernelScope(int device)
    : below_autograd_(c10::autograd_dispatch_keyset_with_ADInplaceOrView | c10::autocast_dispatch_keyset),
      outer_device_(std::exchange(running_device, device)) {}

KernelScope::~KernelScope() { running_device = outer_device_; }

int kernel_device() { return running_device; }

void compute(const Plan& plan, Stack& stack) {
  if (plan.generator >= 0)
    stack[plan.generator] = draw(stack[plan.generator].toOptional<at::Generator>(), running_device);
  if (plan.device >= 0) stack[plan.device] = c10::Device(c10::kCPU);

  const auto half = plan.native && !plan.substitute ? half_type(stack) : std::nullopt;
  if (!half) return call(plan, stack);
  if (plan.slow_in_half && worth_widening(stack)) {
    if (!thin_matmul(plan.op->name, stack)) call_widened(plan, stack, *half);
    return;
  }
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

}  // namespace foothill

// Autocast, with the device's lists. The kernels are boxed: typed ones take a minute to compile.
#include <ATen/autocast_mode.h>

#include "backend/dispatch/values.h"
#include "backend/runtime/device.h"

namespace foothill {
namespace {

using torch::jit::Stack;

constexpr auto kKey = c10::DispatchKey::AutocastPrivateUse1;

std::span<c10::IValue> arguments_of(const c10::OperatorHandle& handle, Stack& stack) {
  return std::span(stack).last(handle.schema().arguments().size());
}

void call_in(at::ScalarType type, const c10::OperatorHandle& handle, Stack& stack) {
  const c10::impl::ExcludeDispatchKeyGuard below_autocast(kKey);
  for (c10::IValue& argument : arguments_of(handle, stack)) {
    map_tensors(argument, [&](const at::Tensor& tensor) { return at::autocast::cached_cast(type, tensor, kNpu); });
  }
  handle.callBoxed(stack);
}

void in_low_precision(const c10::OperatorHandle& handle, Stack* stack) {
  call_in(at::autocast::get_autocast_dtype(kNpu), handle, *stack);
}

void in_fp32(const c10::OperatorHandle& handle, Stack* stack) { call_in(at::kFloat, handle, *stack); }

void in_widest(const c10::OperatorHandle& handle, Stack* stack) {
  at::ScalarType type = at::autocast::get_autocast_dtype(kNpu);
  for (const c10::IValue& argument : arguments_of(handle, *stack)) {
    each_tensor(argument, [&](const at::Tensor& tensor) { type = at::autocast::prioritize(type, tensor, kNpu); });
  }
  call_in(type, handle, *stack);
}

// These widen as they read, unless the program names a dtype.
void with_fp32_result(const c10::OperatorHandle& handle, Stack* stack) {
  const c10::impl::ExcludeDispatchKeyGuard below_autocast(kKey);
  const auto arguments = arguments_of(handle, *stack);
  if (arguments.back().isNone() && at::autocast::is_eligible(arguments[0].toTensor(), kNpu))
    arguments.back() = at::kFloat;
  handle.callBoxed(stack);
}

void refuse_bce(const c10::OperatorHandle& /*handle*/, Stack* /*stack*/) {
  TORCH_CHECK(false,
              "binary_cross_entropy and BCELoss are unsafe to autocast; use binary_cross_entropy_with_logits or ",
              "BCEWithLogitsLoss, or leave the autocast region first.");
}

// PyTorch casts these for CUDA. Otherwise the lists are the same.
constexpr std::string_view kLeftAlone = "linalg_vecdot vdot rms_norm upsample_* _upsample_*";

struct Name {
  const char* op;
  const char* overload = nullptr;
};

template <c10::BoxedKernel::BoxedKernelFunction* kKernel>
void add(torch::Library& library, std::initializer_list<Name> names) {
  for (const auto& [op, overload] : names) {
    if (listed(kLeftAlone, op)) continue;
    const std::string name = overload != nullptr ? std::string(op) + "." + overload : op;
    library.impl(name.c_str(), torch::CppFunction::makeFromBoxedFunction<kKernel>());
  }
}

}  // namespace

#define FOOTHILL_NAME(op, ...) Name{#op __VA_OPT__(, #__VA_ARGS__)},

TORCH_LIBRARY_IMPL(_, AutocastPrivateUse1, library) { library.fallback(torch::CppFunction::makeFallthrough()); }

TORCH_LIBRARY_IMPL(aten, AutocastPrivateUse1, library) {
  add<in_low_precision>(library, {AT_FORALL_LOWER_PRECISION_FP(FOOTHILL_NAME)});
  add<in_fp32>(library, {AT_FORALL_FP32(FOOTHILL_NAME)});
  add<in_fp32>(library, {{"norm", "Scalar"}, {"norm", "ScalarOpt_dim"}});
  add<with_fp32_result>(library, {AT_FORALL_FP32_SET_OPT_DTYPE(FOOTHILL_NAME)});
  add<in_widest>(library, {AT_FORALL_PROMOTE(FOOTHILL_NAME)});
  add<refuse_bce>(library, {{"binary_cross_entropy"}});
}

}  // namespace foothill

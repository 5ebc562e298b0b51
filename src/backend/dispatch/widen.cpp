#include "backend/dispatch/widen.h"

#include "backend/dispatch/describe.h"

namespace foothill {
namespace {

using torch::jit::Stack;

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

// A norm's forward pass has rounded its statistics to half precision, and the device's does not. Each is taken from
// the input again, where that is within rounding of what was given.
void restore_statistics(const Plan& plan, Stack& stack, at::ScalarType half) {
  constexpr double kUsualEpsilon = 1e-5;
  const bool by_channel = plan.position("save_mean") >= 0;
  const int position = plan.position(by_channel ? "save_mean" : "mean");  // the inverse deviation follows it
  if (position < 0 || plan.position("input") < 0 || !stack[position].isTensor()) return;
  const at::Tensor& input = stack[plan.position("input")].toTensor();
  const std::int64_t count = stack[position].toTensor().defined() ? stack[position].toTensor().numel() : 0;
  if (count == 0 || input.numel() == 0 || input.numel() % count != 0) return;
  const at::Tensor rows = (by_channel ? input.transpose(0, 1) : input).reshape({count, -1});
  const at::Tensor mean = rows.mean(1, true);
  const auto restore = [&](c10::IValue& value, const at::Tensor& exact) {
    const at::Tensor given = value.toOptional<at::Tensor>().value_or(at::Tensor());
    if (!given.defined() || given.numel() != count || given.dtype() != exact.dtype()) return;
    const double rounding = half == at::kHalf ? 5e-4 : 4e-3;  // a little over half of the last place
    value = at::where(at::isclose(exact.view(given.sizes()), given, rounding), exact.view(given.sizes()), given);
  };
  restore(stack[position], mean);
  restore(stack[position + 1], ((rows - mean).square_().mean(1) + kUsualEpsilon).rsqrt_());
}

bool is_given(const Plan& plan, const Stack& stack, std::string_view name) {
  const int position = plan.position(name);
  return position >= 0 && !stack[position].isNone();
}

void call_widened(const Plan& plan, Stack& stack, at::ScalarType half, void (*call)(const Plan&, Stack&)) {
  // A result has the dtype that was asked for, if one was.
  const int dtype = is_given(plan, stack, "dtype") ? plan.position("dtype") : -1;
  const bool narrows = dtype < 0 || stack[dtype].toScalarType() == half;
  if (dtype >= 0 && narrows) stack[dtype] = at::kFloat;
  std::vector<std::pair<at::Tensor, at::Tensor>> written;
  for (std::size_t position = 0; position < stack.size(); ++position) {
    map_tensors(stack[position], [&](const at::Tensor& tensor) {
      if (tensor.scalar_type() != half) return tensor;
      at::Tensor wide = tensor.to(at::kFloat);
      if (plan.arguments[position].use != Use::read) written.emplace_back(tensor, wide);
      return wide;
    });
  }
  restore_statistics(plan, stack, half);
  call(plan, stack);
  for (const auto& [narrow, wide] : written) narrow.resize_(wide.sizes()).copy_(wide);
  for (c10::IValue& result : stack) {
    map_tensors(result, [&](const at::Tensor& tensor) {
      for (const auto& [narrow, wide] : written) {
        if (wide.is_same(tensor)) return narrow;
      }
      return narrows && tensor.scalar_type() == at::kFloat ? tensor.to(half) : tensor;
    });
  }
}

}  // namespace

void call_rounding_once(const Plan& plan, Stack& stack, void (*call)(const Plan&, Stack&)) {
  const auto half = half_type(stack);
  if (!half) return call(plan, stack);
  const auto only_stores = [&] {
    return is_given(plan, stack, "accumulate") && !stack[plan.position("accumulate")].toBool();
  };
  if ((plan.sums_in_half && !only_stores()) || (plan.slow_in_half && worth_widening(stack)))
    return call_widened(plan, stack, *half, call);
  // The device is made for half precision; some CPU kernels are not.
  Stack arguments = stack;
  try {
    call(plan, stack);
  } catch (const c10::NotImplementedError&) {
    stack = std::move(arguments);
    call_widened(plan, stack, *half, call);
  }
}

}  // namespace foothill

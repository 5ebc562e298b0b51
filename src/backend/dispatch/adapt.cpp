#include "backend/dispatch/adapt.h"

#include <ATen/Dispatch.h>
#include <ATen/NumericUtils.h>
#include <ATen/Parallel.h>

#include "backend/dispatch/requests.h"
#include "backend/runtime/contents.h"
#include "backend/runtime/device.h"
#include "backend/runtime/switches.h"
#include "kernels/hf32.h"

namespace foothill {
namespace {

using at::Tensor;
using torch::jit::Stack;

bool follows_device() { return machine().settings().follows_device; }

Tensor as_hf32(const Tensor& tensor) {
  Tensor rounded = tensor.clone();  // dense, so that the order of its elements does not matter
  for (float& value : std::span(rounded.data_ptr<float>(), rounded.numel())) value = to_hf32(value);
  return rounded;
}

// False if it has changed nothing.
bool round_operands(Stack& stack, std::size_t first, std::size_t count, bool is_allowed) {
  if (!is_allowed || !follows_device() || skips_values()) return false;
  const auto operands = std::span(stack).subspan(first, count);
  const auto has_floats = [](const c10::IValue& each) {
    return each.toTensor().is_cpu() && each.toTensor().dtype() == at::kFloat;
  };
  if (!std::ranges::all_of(operands, has_floats)) return false;
  for (c10::IValue& operand : operands) operand = as_hf32(operand.toTensor());
  return true;
}

void convolve(Stack& stack, Kernel kernel) {
  round_operands(stack, 0, 2, switches().hf32_convolution);
  kernel(stack);
}

void convolve_backward(Stack& stack, Kernel kernel) {
  const Tensor upstream = stack[0].toTensor();
  const bool is_rounded = round_operands(stack, 0, 3, switches().hf32_convolution);
  kernel(stack);
  // The bias's gradient is a plain sum.
  if (const Tensor& to_bias = stack[2].toTensor();
      is_rounded && to_bias.defined() && to_bias.size(0) == upstream.size(1))
    to_bias.copy_(upstream.transpose(0, 1).flatten(1).sum(1));
}

// `kFirst` is 1 after a bias.
template <std::size_t kFirst>
void multiply(Stack& stack, Kernel kernel) {
  round_operands(stack, kFirst, 2, switches().hf32_matmul);
  kernel(stack);
}

void multiply_promoting(Stack& stack, Kernel kernel) {
  const at::ScalarType left = stack[0].toTensor().scalar_type();
  if (!is_half_with_float(left, stack[1].toTensor().scalar_type()) || stack.size() > 2)
    return multiply<0>(stack, kernel);
  for (c10::IValue& side : stack) side = side.toTensor().to(at::kFloat);
  multiply<0>(stack, kernel);
  stack[0] = stack[0].toTensor().to(left);
}

void approximate_gelu(Stack& stack, Kernel kernel) {
  if (follows_device() && is_approximated(approximate_gelu, stack))
    *std::ranges::find_if(stack, &c10::IValue::isString) = "tanh";
  kernel(stack);
}

template <std::size_t kTarget>
void widen_targets(Stack& stack, Kernel kernel) {
  c10::IValue& target = stack[kTarget];
  if (target.toTensor().scalar_type() == at::kInt) target = target.toTensor().to(at::kLong);
  kernel(stack);
}

void softmax_to_float(Stack& stack, Kernel kernel) {
  if (stack[2].toBool()) {
    stack[0] = stack[0].toTensor().to(at::kFloat);
    stack[2] = false;
  }
  kernel(stack);
}

void softmax_from_float(Stack& stack, Kernel kernel) {
  const at::ScalarType wanted = stack[3].toScalarType();
  if (stack.size() > 4 || stack[0].toTensor().scalar_type() == wanted) return kernel(stack);
  stack[3] = stack[0].toTensor().scalar_type();
  kernel(stack);
  stack[0] = stack[0].toTensor().to(wanted);
}

// aten::inverse has a kernel for float16, and comes here. aten::linalg_inv falls back to the CPU's, which has none.
void invert(Stack& stack, Kernel kernel) {
  if (!is_inner_call() || stack[0].toTensor().scalar_type() != at::kHalf) return kernel(stack);
  stack[0] = stack[0].toTensor().to(at::kFloat);
  kernel(stack);
  stack[0] = stack[0].toTensor().to(at::kHalf);
}

// `values` are the sorted best of a row, at `places`. Gives each run of equals its lowest places, in order.
template <typename T>
void order_ties(std::span<const T> row, std::span<T> values, std::int64_t* places) {
  const auto equal = [](T a, T b) { return a == b || (at::_isnan(a) && at::_isnan(b)); };
  std::size_t first = 0;
  for (std::size_t next = 1; next < values.size(); ++next) {
    if (equal(values[first], values[next])) continue;
    std::sort(places + first, places + next);
    first = next;
  }
  // Only the last run can have equals that were left out.
  for (std::int64_t place = 0; place < std::ssize(row) && first < values.size(); ++place) {
    if (equal(row[place], values.back())) places[first++] = place;
  }
  for (std::size_t each = 0; each < values.size(); ++each) values[each] = row[places[each]];  // zeros have signs
}

void stable_topk(Stack& stack, Kernel kernel) {
  const Tensor input = stack[0].toTensor();
  const std::int64_t dim = stack[2].toInt();
  if (!follows_device() || skips_values() || !input.is_cpu() || input.dim() == 0) return kernel(stack);
  stack[4] = true;  // sorted
  kernel(stack);
  const Tensor best = stack[0].toTensor().movedim(dim, -1);
  const Tensor chosen = stack[1].toTensor().movedim(dim, -1);
  if (best.numel() == 0) return;
  const Tensor rows = input.movedim(dim, -1).contiguous();
  const Tensor values = best.contiguous();
  const Tensor places = chosen.contiguous();
  const std::int64_t width = rows.size(-1);
  const std::int64_t count = values.size(-1);
  constexpr std::int64_t kWorthThread = 1 << 15;  // elements
  at::parallel_for(0, values.numel() / count, 1 + kWorthThread / width, [&](std::int64_t begin, std::int64_t end) {
    AT_DISPATCH_ALL_TYPES_AND2(at::kHalf, at::kBFloat16, rows.scalar_type(), "topk", [&] {
      for (std::int64_t row = begin; row < end; ++row) {
        order_ties(std::span(rows.const_data_ptr<scalar_t>() + row * width, width),
                   std::span(values.data_ptr<scalar_t>() + row * count, count),
                   places.data_ptr<std::int64_t>() + row * count);
      }
    });
  });
  best.copy_(values);
  chosen.copy_(places);
}

// Integers are drawn as floats, and cut.
void draw_uniform(Stack& stack, Kernel kernel) {
  const Tensor target = stack[0].toTensor();
  if (!at::isIntegralType(target.scalar_type(), false) || stack.size() > 4) return kernel(stack);
  const Tensor drawn = at::empty_like(target, at::kFloat);
  stack[0] = drawn;
  kernel(stack);
  const bool is_in_place = stack[0].toTensor().is_same(drawn);
  stack[0] = is_in_place ? target.copy_(drawn) : stack[0].toTensor().to(target.scalar_type());
}

// By base name.
constexpr std::pair<std::string_view, Adapter> kAdapters[]{
    {"convolution _convolution", convolve},
    {"convolution_backward", convolve_backward},
    {"mm", multiply_promoting},
    {"bmm mv", multiply<0>},
    {"addmm baddbmm addbmm addmv _addmm_activation", multiply<1>},
    {"gelu gelu_backward", approximate_gelu},
    {"nll_loss_forward nll_loss2d_forward multilabel_margin_loss_forward", widen_targets<1>},
    {"nll_loss_backward nll_loss2d_backward multilabel_margin_loss_backward", widen_targets<2>},
    {"linalg_inv_ex", invert},
    {"topk", stable_topk},
    {"uniform", draw_uniform},
    {"_softmax _log_softmax", softmax_to_float},
    {"_softmax_backward_data _log_softmax_backward_data", softmax_from_float},
};

}  // namespace

Adapter adapter_for(std::string_view op) {
  if (!op.starts_with("aten::")) return nullptr;
  const auto* found =
      std::ranges::find_if(kAdapters, [&](const auto& row) { return listed(row.first, base_name(op)); });
  return found == std::end(kAdapters) ? nullptr : found->second;
}

bool is_approximated(Adapter adapter, Arguments arguments) {
  if (adapter != approximate_gelu || switches().is_compatible) return false;
  return std::ranges::find_if(arguments, &c10::IValue::isString)->toStringView() == "none" &&
         holds_on(rule("approximate-gelu"), machine().settings().costs.chip());
}

bool is_half_with_float(at::ScalarType one, at::ScalarType other) {
  return (one == at::kHalf && other == at::kFloat) || (one == at::kFloat && other == at::kHalf);
}

}  // namespace foothill

#include "backend/host/shortcut.h"

#include <cstring>

#include "backend/host/simd.h"
#include "backend/host/substitute.h"
#include "backend/runtime/contents.h"
#include "backend/runtime/device.h"
#include "backend/runtime/scope.h"

namespace foothill {
namespace {

using at::Tensor;
using torch::jit::Stack;

bool is_half(const Tensor& tensor) {
  return tensor.scalar_type() == at::kHalf || tensor.scalar_type() == at::kBFloat16;
}

bool multiplies(const Tensor& left, const Tensor& right, std::int64_t dims) {
  return left.dim() == dims && right.dim() == dims && left.dtype() == right.dtype() &&
         left.size(-1) == right.size(-2) && (dims == 2 || left.size(0) == right.size(0));
}

template <int kDims>
bool product(Stack& stack) {
  const Tensor& left = stack[0].toTensor();
  if (!is_half(left) || !multiplies(left, stack[1].toTensor(), kDims)) return false;
  stack = {simd_matmul(left, stack[1].toTensor(), std::nullopt, left.scalar_type())};
  return true;
}

template <int kDims>
bool biased_product(Stack& stack) {
  const Tensor& bias = stack[0].toTensor();
  const Tensor& left = stack[1].toTensor();
  const Tensor& right = stack[2].toTensor();
  const at::Scalar beta = stack[3].toScalar();
  const at::Scalar alpha = stack[4].toScalar();
  if (!is_half(left) || bias.dtype() != left.dtype() || !multiplies(left, right, kDims)) return false;
  if (bias.dim() == 1 && bias.size(0) == right.size(-1) && beta.equal(1) && alpha.equal(1)) {
    stack = {simd_matmul(left, right, bias, left.scalar_type())};
    return true;
  }
  const Tensor sums = simd_matmul(left, right, std::nullopt, at::kFloat).mul_(alpha);
  if (!beta.equal(0)) sums.add_(widen(bias), beta);
  stack = {sums.to(left.scalar_type())};
  return true;
}

bool integer_product(Stack& stack) {
  const Tensor& left = stack[0].toTensor();
  if (left.scalar_type() != at::kChar || !multiplies(left, stack[1].toTensor(), 2)) return false;
  stack = {simd_matmul(left, stack[1].toTensor(), std::nullopt, at::kInt)};
  return true;
}

// Each group has its own rows and its own matrix, or in a weight's gradient its own part of the depth. PyTorch's kernel
// would need all the matrices widened, and its shape-only one takes bf16 alone.
bool grouped_product(Stack& stack) {
  const Tensor& left = stack[0].toTensor();
  const Tensor& right = stack[1].toTensor();
  const Tensor ends = stack[2].toOptional<Tensor>().value_or(Tensor());
  if (!(is_half(left) || (left.scalar_type() == at::kFloat && skips({}))) || right.dtype() != left.dtype() ||
      !ends.defined() || ends.dim() != 1 || ends.scalar_type() != at::kInt ||
      stack[3].toOptional<Tensor>().value_or(Tensor()).defined() || !stack[4].isNone()) {
    return false;
  }
  const bool by_rows = right.dim() == 3 && right.size(0) == ends.size(0);
  if (left.dim() != 2 || !(by_rows || right.dim() == 2) || left.size(1) != right.size(-2)) return false;

  const Tensor product = by_rows ? at::zeros({left.size(0), right.size(2)}, left.options())
                                 : at::empty({ends.size(0), left.size(0), right.size(1)}, left.options());
  const std::int64_t groups = skips({product}) ? 0 : ends.size(0);
  const auto multiply = [&](const Tensor& a, const Tensor& b) { return simd_matmul(a, b, {}, left.scalar_type()); };
  for (std::int64_t group = 0, start = 0; group < groups; ++group) {
    const std::int64_t end = ends.const_data_ptr<std::int32_t>()[group * ends.stride(0)];
    if (!by_rows) {
      product[group].copy_(multiply(left.slice(1, start, end), right.slice(0, start, end)));
    } else if (end > start) {
      product.slice(0, start, end).copy_(multiply(left.slice(0, start, end), right[group]));
    }
    start = end;
  }
  stack = {product};
  return true;
}

// The stack is the input, the normalised shape, and `parameters` optional tensors of that shape.
bool normalises(const Stack& stack, int parameters) {
  const Tensor& input = stack[0].toTensor();
  const auto shape = stack[1].toDimVector();
  const auto dims = static_cast<std::int64_t>(shape.size());
  if (!is_half(input) || input.numel() == 0 || dims < 1 || dims > input.dim() ||
      input.sizes().slice(input.dim() - dims) != at::IntArrayRef(shape)) {
    return false;
  }
  return std::all_of(stack.begin() + 2, stack.begin() + 2 + parameters, [&](const c10::IValue& value) {
    return value.isNone() || !value.toTensor().defined() ||
           (value.toTensor().sizes() == at::IntArrayRef(shape) && value.toTensor().dtype() == input.dtype());
  });
}

bool layer_norm(Stack& stack) {
  if (!normalises(stack, 2)) return false;
  const auto [output, rstd, mean] =
      simd_norm(stack[0].toTensor(), std::ssize(stack[1].toListRef()), stack[2].toOptional<Tensor>(),
                stack[3].toOptional<Tensor>(), stack[4].toDouble(), true);
  // The CPU's backward wants the statistics in the parameters' dtype.
  stack = {output, mean.to(output.scalar_type()), rstd.to(output.scalar_type())};
  return true;
}

bool rms_norm(Stack& stack) {
  if (!normalises(stack, 1) || stack[3].isNone()) return false;
  const auto [output, rstd, mean] = simd_norm(stack[0].toTensor(), std::ssize(stack[1].toListRef()),
                                              stack[2].toOptional<Tensor>(), std::nullopt, stack[3].toDouble(), false);
  stack = {output, rstd};
  return true;
}

// An engine's cache of zeros fills the card, and little of it is ever used. So its pages go back to the host.
bool zero(Stack& stack) {
  constexpr std::int64_t kLeastBytes = 64 << 20;
  const Tensor& tensor = stack[0].toTensor();
  if (tensor.layout() != at::kStrided || !tensor.is_contiguous() || skips_values()) return false;
  const std::int64_t bytes = tensor.numel() * tensor.element_size();
  if (bytes < kLeastBytes) return false;
  const Address start = address_of(tensor.const_data_ptr());
  {
    const auto locked = machine().lock();
    const Block* block = locked->memory.find(start);
    if (block == nullptr) return false;
    const Mapping& mapping = *block->segment->mapping;
    mapping.discard(start - mapping.start(), bytes);
  }
  for (const Address edge : {start, start + bytes - page_bytes()}) std::memset(pointer_to(edge), 0, page_bytes());
  return true;
}

constexpr std::array<std::pair<std::string_view, Shortcut>, 9> kShortcuts{{
    {"aten::zero_", zero},
    {"aten::mm", product<2>},
    {"aten::bmm", product<3>},
    {"aten::addmm", biased_product<2>},
    {"aten::baddbmm", biased_product<3>},
    {"aten::_int_mm", integer_product},
    {"aten::_grouped_mm", grouped_product},
    {"aten::native_layer_norm", layer_norm},
    {"aten::_fused_rms_norm", rms_norm},
}};

}  // namespace

Shortcut shortcut_for(std::string_view op) {
  for (const auto& [name, shortcut] : kShortcuts) {
    if (name == op) return shortcut;
  }
  return nullptr;
}

}  // namespace foothill

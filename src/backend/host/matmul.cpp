#include "backend/host/matmul.h"

#include <ATen/Parallel.h>
#include <ATen/TensorIterator.h>

#include "backend/host/substitute.h"
#include "kernels/thin_matmul.h"

namespace foothill {

bool thin_matmul(std::string_view op, torch::jit::Stack& stack) {
  const bool biased = op == "aten::addmm";
  if (!biased && op != "aten::mm") return false;
  const at::Tensor& left = stack[biased ? 1 : 0].toTensor();
  const at::Tensor& right = stack[biased ? 2 : 1].toTensor();
  if (left.dim() != 2 || right.dim() != 2 || left.size(1) != right.size(0) || left.size(0) > kThinRows ||
      left.scalar_type() != right.scalar_type() || (right.stride(0) != 1 && right.stride(1) != 1) || right.is_neg()) {
    return false;
  }

  const at::Tensor rows = widen(left).resolve_neg().contiguous();
  at::Tensor product = at::empty({left.size(0), right.size(1)}, at::kFloat);
  const ThinMatmul problem{.left = rows.const_data_ptr<float>(),
                           .right = static_cast<const std::uint16_t*>(right.const_data_ptr()),
                           .product = product.mutable_data_ptr<float>(),
                           .dtype = right.scalar_type() == at::kHalf ? DType::float16 : DType::bfloat16,
                           .rows = left.size(0),
                           .depth = left.size(1),
                           .columns = right.size(1),
                           .depth_stride = right.stride(0),
                           .column_stride = right.stride(1)};
  const std::int64_t grain = at::internal::GRAIN_SIZE / std::max<std::int64_t>(1, problem.depth);
  at::parallel_for(0, problem.columns, grain,
                   [&](std::int64_t first, std::int64_t last) { multiply(problem, first, last); });

  if (biased) {
    if (!stack[4].toScalar().equal(1)) product.mul_(stack[4].toScalar());
    if (!stack[3].toScalar().equal(0)) product.add_(widen(stack[0].toTensor()), stack[3].toScalar());
  }
  stack = {product.to(right.scalar_type())};
  return true;
}

}  // namespace foothill

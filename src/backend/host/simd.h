#pragma once

#include "backend/host/substitute.h"
#include "kernels/kernels.h"

// src/kernels on CPU tensors. These check what the kernels trust, and tell the running launch how
// much work it turned out to be.
namespace foothill {

// On PyTorch's threads.
void in_parallel(std::int64_t count, const std::function<void(std::int64_t)>& task);

// fp32, fp16 or bf16, else an error.
DType float_type(const at::Tensor& tensor);

// A copy, where the tensor's last stride is not 1.
at::Tensor with_unit_stride(const at::Tensor& tensor);

// [batch, rows, depth] @ [batch, depth, columns] + bias[columns], or the same without a batch.
at::Tensor simd_matmul(const at::Tensor& left, const at::Tensor& right, const MaybeTensor& bias, at::ScalarType dtype);

// Over the last `dims` dimensions. Gives the output, rstd and, if `centred`, the mean.
std::tuple<at::Tensor, at::Tensor, at::Tensor> simd_norm(const at::Tensor& input, std::int64_t dims,
                                                         const MaybeTensor& weight, const MaybeTensor& bias,
                                                         double epsilon, bool centred);

}  // namespace foothill

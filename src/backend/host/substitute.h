#pragma once

#include "backend/aten.h"

// An operator defined in the library foothill_host runs, on CPU tensors, in place of the aten
// operator of the same name, and makes that operator one launch.
namespace foothill {

using MaybeTensor = std::optional<at::Tensor>;

// fp32 for the half types; undefined stays undefined.
inline at::Tensor widen(const at::Tensor& tensor) {
  return tensor.defined() && at::isReducedFloatingType(tensor.scalar_type()) ? tensor.to(at::kFloat) : tensor;
}

inline at::Tensor widen(const std::optional<at::Tensor>& tensor) { return widen(tensor.value_or(at::Tensor())); }

}  // namespace foothill

#pragma once

#include <span>

#include "backend/aten.h"
#include "launch/dtype.h"
#include "launch/footprint.h"

// A tensor, in a launch's terms.
namespace foothill {

inline std::span<const std::int64_t> span_of(at::IntArrayRef values) { return {values.data(), values.size()}; }

DType dtype_of(at::ScalarType type);
Footprint footprint_of(const at::Tensor& tensor);

}  // namespace foothill

#pragma once

#include <string_view>
#include <vector>

#include "launch/generation.h"
#include "launch/launch.h"

// What the device has kernels for. This differs between overloads, which share a row.
namespace foothill {

struct Support {
  // Of the first tensor.
  DTypes refused = 0;
  DTypes unlisted = 0;  // they may well work
  // Of the arithmetic.
  DTypes on_ai_cpu = 0;
  bool falls_back = false;  // to the host's CPU
};

// For a name such as "aten::add_.Tensor". Outside aten nothing is known.
Support support_of(std::string_view op);

enum class Strides : std::uint8_t {
  any,
  listed_contiguous,  // so the manual says
  contiguous,         // and a device has refused others
};

// What a fused operator asks of one of its tensors.
struct Demand {
  int position = 0;
  DTypes dtypes = kAnyDType;
  Strides strides = Strides::any;
  bool is_required = false;
};

std::vector<Demand> demands_of(const Op& op, const Generation& generation);

}  // namespace foothill

#pragma once

#include <span>
#include <string_view>

#include "tile/ir/ops.h"

namespace foothill::triton {

// A mathematical function of floats. abs and pow take integers too.
struct Function {
  std::string_view name;
  int inputs = 1;
  tile::Simd lanes = tile::Simd::none;
  float (*each)(float, float) = nullptr;  // where the lanes lack it
  double cycles = 1;                      // of the vector unit, for each 256 bytes
  double scratch = 0;                     // that the device needs beside the input, in multiples of it
};

std::span<const Function> functions();
// Throws std::invalid_argument if there is none.
const Function& function_named(std::string_view name);

}  // namespace foothill::triton

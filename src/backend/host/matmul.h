#pragma once

#include <string_view>

#include "backend/aten.h"

namespace foothill {

// Computes a half-precision mm or addmm with few rows, as in decoding, where widening the whole
// weight would cost more than the product. Returns false, with the stack untouched, for any other call.
bool thin_matmul(std::string_view op, torch::jit::Stack& stack);

}  // namespace foothill

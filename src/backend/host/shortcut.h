#pragma once

#include <string_view>

#include "backend/aten.h"

namespace foothill {

// Computes an aten operator with one of our kernels. Returns false, with the stack untouched, for a
// call that it leaves to PyTorch: other dtypes, and bad arguments, which PyTorch words best.
using Shortcut = bool (*)(torch::jit::Stack& stack);

// Null where there is none.
Shortcut shortcut_for(std::string_view op);

}  // namespace foothill

#pragma once

#include <stdexcept>

namespace foothill {

// The chosen chip has no room for an allocation.
struct OutOfMemory : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The real device would reject the call.
struct Refused : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace foothill

#pragma once

namespace foothill {

// Takes the operators that a kernel calls. Without values they may be skipped, and where the kernel's operator has no
// formula, their products and attention are its work.
void register_interception();

}  // namespace foothill

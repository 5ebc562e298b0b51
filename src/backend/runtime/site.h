#pragma once

#include "launch/launch.h"

namespace foothill {

struct Origin {
  Site site = kNoSite;
  bool backward = false;  // the site is that of the forward operator
  Pass pass = Pass::none;
};

// The Python stack that led here, or nothing if no one is listening. Takes the GIL, so never call
// it under the machine's lock.
Origin here();

// For operators that launch nothing: if autograd has just made a node, its backward launches belong
// to this line.
void note_autograd_node();

bool in_backward();

}  // namespace foothill

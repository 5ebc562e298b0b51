#pragma once

// The host's time for what launches nothing.
namespace foothill {

void pay_for_view();
// Before a launch: for the node that autograd has recorded for it, or has begun to run.
void pay_for_autograd();

}  // namespace foothill

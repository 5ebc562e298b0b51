#pragma once

// PyTorch runs a backward pass on a thread for each device, which frees the pass after backward() has returned.
// That takes the GIL, and aborts the process if the interpreter has begun to shut down by then.

namespace foothill {

// PyTorch makes a thread for each device at the process's first backward(), which may have come before the device did.
void add_autograd_threads();

void note_backward_on(int device);

// Waits until those threads have let go of every earlier pass. Call it without the GIL.
void wait_for_autograd_threads();

}  // namespace foothill

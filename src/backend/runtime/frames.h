#pragma once

#include <Python.h>

#include <span>

namespace foothill {

// A function that is running, and how far it has got.
struct RunningFrame {
  PyCodeObject* code;
  int instruction;
};

// Reads this thread's Python stack, innermost first, without the GIL: taking that is a tenth of a
// small launch, and a thread's own frames stand still while it is here. Returns how many frames
// there are, or -1 if they do not fit or this is a Python whose layout we do not know.
int peek_frames(PyThreadState* thread, std::span<RunningFrame> frames);

}  // namespace foothill

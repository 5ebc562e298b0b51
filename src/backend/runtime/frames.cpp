#include "backend/runtime/frames.h"

#if PY_VERSION_HEX >= 0x030B0000 && PY_VERSION_HEX < 0x030E0000
#define Py_BUILD_CORE
#include <internal/pycore_frame.h>
#undef Py_BUILD_CORE

namespace foothill {

int peek_frames(PyThreadState* thread, std::span<RunningFrame> frames) {
#if PY_VERSION_HEX >= 0x030D0000
  _PyInterpreterFrame* frame = thread->current_frame;
#else
  _PyInterpreterFrame* frame = thread->cframe->current_frame;
#endif
  std::size_t count = 0;
  for (; frame != nullptr; frame = frame->previous) {
    if (_PyFrame_IsIncomplete(frame)) continue;
    if (count == frames.size()) return -1;
#if PY_VERSION_HEX >= 0x030D0000
    PyCodeObject* code = _PyFrame_GetCode(frame);
#else
    PyCodeObject* code = frame->f_code;
#endif
    frames[count++] = {code, _PyInterpreterFrame_LASTI(frame) * static_cast<int>(sizeof(_Py_CODEUNIT))};
  }
  return static_cast<int>(count);
}

}  // namespace foothill

#else

int foothill::peek_frames(PyThreadState* /*thread*/, std::span<RunningFrame> /*frames*/) { return -1; }

#endif

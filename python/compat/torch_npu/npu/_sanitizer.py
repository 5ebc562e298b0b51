"""The vendor's switch for its stream sanitizer, here on foothill's race detector."""

import enum
import os
import sys

from torch_npu.npu import _stream_check


class SanitizerMode(enum.IntEnum):
    STREAM = 0
    KERNEL = 1


class NPUSanitizer:
    def __init__(self) -> None:
        self.enabled = False
        self.mode = SanitizerMode.STREAM
        self.event_handler: _stream_check.NPURecordStreamHandler | None = None
        self.dispatch: _stream_check.NPUSanitizerDispatchMode | None = None

    def enable(self) -> None:
        self.enabled = self.enable_kernel_check() if self.mode == SanitizerMode.KERNEL else self.enable_stream_check()

    def enable_stream_check(self) -> bool:
        self.event_handler = _stream_check.NPURecordStreamHandler()
        self.dispatch = _stream_check.NPUSanitizerDispatchMode(self.event_handler)
        self.dispatch.__enter__()
        return True

    def enable_kernel_check(self) -> bool:
        if "ASCEND_OPP_DEBUG_PATH" in os.environ:
            raise NotImplementedError("foothill does not support enable_kernel_check: that checker is a vendor binary")
        return False

    def __del__(self) -> None:
        if self.dispatch is not None and sys is not None and not sys.is_finalizing():
            self.dispatch.__exit__(None, None, None)


npu_sanitizer = NPUSanitizer()


def enable_npu_sanitizer() -> None:
    npu_sanitizer.enable()

"""What the keeper of a job's clock and the job's processes share: a page of memory, and requests to be woken."""

import ctypes
import enum
import mmap
import struct

UNSET = -1
REQUEST = struct.Struct("iiq")  # a reason, a thread and a time


class Reason(enum.IntEnum):
    JOINS = 0  # the process is one of the job's
    DEVICE = 1  # the thread is ahead of the clock, which may leap to it
    TIMER = 2  # it sleeps
    POLL = 3  # it looks again once others have had their turn
    POLL_AFTER_WORK = 4  # likewise, and it may have left something for another that polls


class Page(ctypes.Structure):
    """In nanoseconds. The first three are those of src/machine/job_clock.h; the others are the real clocks at 0."""

    _fields_ = tuple((name, ctypes.c_int64) for name in ("now", "origin", "launches", "time", "monotonic"))


def page_in(descriptor: int) -> Page:
    return Page.from_buffer(mmap.mmap(descriptor, ctypes.sizeof(Page)))


def file_of(name: str) -> str:
    """A clock is named by its keeper's process and its page's descriptor there."""
    return "/proc/{}/fd/{}".format(*name.split("."))


def address_of(name: str) -> str:
    return f"\0foothill-clock-{name}"

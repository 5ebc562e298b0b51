"""Tells the descendants of a process, whatever they do to their environment, their session or their parents.

Each carries a tag as its limit on file locks: every child inherits that, and Linux has ignored it since 2.4.
"""

import contextlib
import os
import resource
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    import psutil

_LIMIT = 10  # RLIMIT_LOCKS
_MARK = 0xF0 << 54
_NUMBER_BITS = 30


def new_tag(number: int) -> int:
    """Of this process, and of a number that tells its families apart."""
    return _MARK | os.getpid() << _NUMBER_BITS | number


def carry(tag: int) -> None:
    """For this process, and all that it starts from now on."""
    with contextlib.suppress(ValueError):  # an administrator has set a hard limit
        resource.setrlimit(_LIMIT, (tag, resource.getrlimit(_LIMIT)[1]))


def inherited() -> tuple[int, int] | None:
    """The process that made this one's tag, and its number."""
    tag = resource.getrlimit(_LIMIT)[0]
    return divmod(tag - _MARK, 1 << _NUMBER_BITS) if tag >> 54 == _MARK >> 54 else None


def living(tag: int) -> "list[psutil.Process]":
    """The other processes that carry the tag."""
    import psutil

    found = []
    for pid in set(psutil.pids()) - {os.getpid()}:
        with contextlib.suppress(psutil.Error, OSError):
            if resource.prlimit(pid, _LIMIT)[0] == tag and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                found.append(psutil.Process(pid))
    return found


def wait_for(tag: int, seconds: float) -> "list[psutil.Process]":
    """Those that still live after that time."""
    deadline = time.monotonic() + seconds
    while (left := living(tag)) and time.monotonic() < deadline:
        time.sleep(0.02)
    return left

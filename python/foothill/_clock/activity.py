"""Whether any thread of a job has work to do, as the kernel sees it.

A message wakes its reader before its writer sleeps, so this holds for any library's queues, pipes and sockets.
"""

import os
import time


def _is_at_work(task: str) -> bool:
    """Running, waiting for a CPU, or waiting for a disk."""
    try:
        descriptor = os.open(f"{task}/stat", os.O_RDONLY)
        try:
            return os.read(descriptor, 64).rpartition(b") ")[2][:1] in (b"R", b"D")
        finally:
            os.close(descriptor)
    except OSError:  # it has ended
        return False


def _cpu_nanoseconds(process: int) -> int | None:
    try:
        return time.clock_gettime_ns(~process << 3 | 2)  # the number that clock_getcpuclockid gives
    except OSError:
        return None


def _tasks(process: int) -> list[str]:
    try:
        return [f"/proc/{process}/task/{thread}" for thread in os.listdir(f"/proc/{process}/task")]
    except OSError:
        return []


class Activity:
    def __init__(self) -> None:
        self.processes: set[int] = set()
        self._suspect: str | None = None

    def is_busy(self) -> bool:
        if self._suspect and _is_at_work(self._suspect):
            return True
        before = {process: _cpu_nanoseconds(process) for process in self.processes}
        self.processes = {process for process, used in before.items() if used is not None}
        self._suspect = next(filter(_is_at_work, (task for each in self.processes for task in _tasks(each))), None)
        # One thread may have woken another that had been looked at, and slept before its own turn.
        return bool(self._suspect) or any(_cpu_nanoseconds(each) != before[each] for each in self.processes)

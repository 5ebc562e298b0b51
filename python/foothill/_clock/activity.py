"""Whether any thread of a job has work to do, as the kernel sees it.

A message wakes its reader before its writer sleeps, so this holds for any library's queues, pipes and sockets.
"""

import collections
import os
import resource
import time

# Each of these wakes a hundred times a second, so many of them are never all asleep.
_RESTLESS = (b"(gloo_tcp_loop)",)
_HOPS = 3  # that a message makes among them before it reaches another thread
_SUSPECTS = 6


class _Files:
    """Of /proc. To open one takes longer than to read it, so as many as is safe stay open."""

    def __init__(self) -> None:
        self._open: dict[str, int] = {}
        self._most = resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2

    def read(self, path: str) -> bytes:
        """Nothing, of a thread that has ended."""
        try:
            if path not in self._open:
                self._open[path] = os.open(path, os.O_RDONLY)
            return os.pread(self._open[path], 64, 0)
        except OSError:
            return b""
        finally:
            if len(self._open) > self._most:
                os.close(self._open.popitem()[1])

    def close(self) -> None:
        while self._open:
            os.close(self._open.popitem()[1])


class _Process:
    def __init__(self, number: int, files: _Files) -> None:
        self._number, self._files = number, files
        self._used: int | None = None
        self.runs: dict[str, bytes] = {}  # by thread, the restless ones apart: how often and how long it has run
        self.restless: set[str] = set()

    def has_run(self) -> bool:
        """Since the last call. Raises OSError if it has ended."""
        used, self._used = self._used, time.clock_gettime_ns(~self._number << 3 | 2)  # as clock_getcpuclockid gives
        if used == self._used:
            return False
        folder = f"/proc/{self._number}/task/"
        tasks = {folder + thread for thread in os.listdir(folder)}
        if not tasks >= self.runs.keys() | self.restless:
            self._files.close()
        self.restless &= tasks
        before, self.runs = self.runs, {task: self._files.read(task + "/schedstat") for task in tasks - self.restless}
        changed = [task for task, run in self.runs.items() if run != before.get(task)]
        self.restless.update(
            task for task in changed if any(name in self._files.read(task + "/stat") for name in _RESTLESS)
        )
        return before != self.runs


class Activity:
    def __init__(self) -> None:
        self.processes: dict[int, _Process] = {}
        self._files = _Files()
        self._suspects: collections.deque[str] = collections.deque(maxlen=_SUSPECTS)

    def add(self, process: int) -> None:
        if process not in self.processes:
            self.processes[process] = _Process(process, self._files)

    def close(self) -> None:
        self._files.close()

    def _is_at_work(self, task: str) -> bool:
        """Running, waiting for a CPU, or waiting for a disk."""
        return self._files.read(task + "/stat").rpartition(b") ")[2][:1] in (b"R", b"D")

    def _has_any_run(self) -> bool:
        has_run = False
        for number, process in list(self.processes.items()):
            try:
                has_run |= process.has_run()
            except OSError:
                del self.processes[number]
                self._files.close()
        return has_run

    def _have_restless_ones_paused(self) -> bool:
        deadline = time.monotonic() + 0.5
        for task in [task for process in self.processes.values() for task in process.restless] * _HOPS:
            while self._is_at_work(task):
                if time.monotonic() > deadline:
                    return False
                time.sleep(1e-4)
        return True

    def is_busy(self) -> bool:
        if any(map(self._is_at_work, self._suspects)):
            return True
        self._has_any_run()
        if not self._have_restless_ones_paused():
            return True
        tasks = (task for process in self.processes.values() for task in process.runs)
        if suspect := next(filter(self._is_at_work, tasks), None):
            self._suspects.appendleft(suspect)
            return True
        return self._has_any_run()  # one may have woken another that had been looked at, and slept before its own turn

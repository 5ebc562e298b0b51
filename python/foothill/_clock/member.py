"""A job's clock, as one of its processes reads it and waits for it."""

import contextlib
import ctypes
import os
import select
import socket
import threading
import time
from typing import Any

from foothill._clock import protocol
from foothill._clock.protocol import Reason

_TICK = 1000  # each reading is later than the last, so that a loop on the clock ends
_MOST_LEAD = 10**6
_WORK = 200_000  # of CPU time between two polls, which a look alone does not take
_ASK_AGAIN_MS = 1000

_real_ns, _real_sleep = time.monotonic_ns, time.sleep


class Link:
    """To a keeper. A process that outlives its keeper goes on at the real pace."""

    def __init__(self, name: str) -> None:
        self.name = name
        with open(protocol.file_of(name), "r+b") as file:
            if os.fstat(file.fileno()).st_uid != os.getuid() or "foothill-clock" not in os.readlink(file.name):
                raise PermissionError(f"{file.name} is not a clock of this user's")
            self.page = protocol.page_in(file.fileno())
        self._lost_at: int | None = None
        self.announce()

    def announce(self) -> None:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as own:
            self._send(own, Reason.JOINS, 0)

    def _send(self, own: socket.socket, reason: Reason, until: int) -> bool:
        try:
            own.setblocking(True)
            own.bind("")
            own.sendto(protocol.REQUEST.pack(reason, threading.get_native_id(), until), protocol.address_of(self.name))
        except ConnectionError:
            self._lost_at = self._lost_at or _real_ns()
        return self._lost_at is None

    def now(self) -> int:
        return int(self.page.now) + (_real_ns() - self._lost_at if self._lost_at else 0)

    def ask(self, reason: Reason, until: int = 0, descriptor: int | None = None) -> bool:
        """Waits for a while to be woken. True if the descriptor has become readable."""
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as own:
            events = select.poll()
            for each in (own.fileno(), *[descriptor] * (descriptor is not None)):
                events.register(each, select.POLLIN)  # type: ignore[arg-type]
            is_kept = self._send(own, reason, until)
            ready = events.poll(_ASK_AGAIN_MS if is_kept else min(max(until - self.now(), 0) / 1e6, _ASK_AGAIN_MS))
        return any(each == descriptor for each, _ in ready)

    def wait(self, until: int, reason: Reason = Reason.DEVICE, descriptor: int | None = None) -> None:
        while self.now() < until and not self.ask(reason, until, descriptor):
            pass


class Clock:
    def __init__(self, name: str) -> None:
        self.link = Link(name)
        self.starts = {"time": self.link.page.time, "monotonic": self.link.page.monotonic}
        self._last = 0
        self._device: tuple[Any, Any] | None = None
        self._thread = threading.local()
        os.register_at_fork(after_in_child=lambda: self.link.announce())

    def attach(self, machine: Any, backend: Any) -> None:
        self._device = machine, backend
        backend.follow_job_clock(ctypes.addressof(self.link.page), self.link.wait)

    def change_to(self, name: str) -> None:
        """Its readings go on from where they are. A process that has used the device stays with its own job."""
        if name == self.link.name or (self._device and self._device[0].launches()):
            return
        with contextlib.suppress(OSError):  # another user's, or one that has ended
            link = Link(name)
            before, self.link, self._last = self.now(), link, link.now()
            self.starts = {clock: start + before - self._last for clock, start in self.starts.items()}
            if self._device:
                self.attach(*self._device)

    def now(self) -> int:
        """The main thread is as far as its launches have taken it."""
        link, is_main = self.link, threading.current_thread() is threading.main_thread()
        shared, own = link.now(), self._device[0].host_nanoseconds() if self._device and is_main else 0
        now = self._last = max(self._last + _TICK, shared, own)
        if now - shared > _MOST_LEAD:
            link.wait(now)
        return now

    def sleep(self, seconds: float, descriptor: int | None = None) -> None:
        """Or until the descriptor is readable."""
        if seconds > 0:
            self.link.wait(self.now() + round(seconds * 1e9), Reason.TIMER, descriptor)
        else:
            _real_sleep(seconds)  # for its errors
            self.poll()

    def poll(self) -> None:
        has_worked = time.thread_time_ns() - getattr(self._thread, "polled_at", 0) > _WORK
        self.link.ask(Reason.POLL_AFTER_WORK if has_worked else Reason.POLL)
        self._thread.polled_at = time.thread_time_ns()

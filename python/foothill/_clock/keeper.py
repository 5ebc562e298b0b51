"""Moves a job's clock. It stands while any thread computes, and goes on once all of them wait."""

import contextlib
import ctypes
import dataclasses
import os
import select
import socket
import struct
import threading
import time
from collections.abc import Iterator

from foothill._clock import protocol
from foothill._clock.activity import Activity
from foothill._clock.protocol import Reason

_MS = 10**6
# So that every wait ends, the clock takes the real pace once a job has been busy for this long without a launch or a
# pause, or idle for this long with no timer set.
_BUSY_PATIENCE, _IDLE_PATIENCE = 5000 * _MS, 1000 * _MS
_LONGEST_PAUSE = 20 * _MS
_MOST_POLL_ROUNDS = 8  # at one instant
_CREDENTIALS = struct.Struct("iII")


@dataclasses.dataclass(frozen=True)
class _Waiter:
    address: bytes
    reason: Reason
    until: int


class _Keeper:
    def __init__(self, page: protocol.Page, requests: socket.socket) -> None:
        self._page, self._requests = page, requests
        self._activity = Activity()
        self._waiters: dict[int, _Waiter] = {}  # by thread, as are the pollers
        self._pollers: dict[int, bytes] = {}
        self._polling: set[int] = set()  # woken, and not back yet
        self._device_users: set[int] = set()
        self._has_news, self._poll_rounds = False, 0
        self._launches = 0
        # Of real time.
        self._busy_since: int | None = None
        self._progress_at = time.monotonic_ns()
        self._turn_at: dict[bool, int] = {}  # the last while busy, and the last while idle
        self._idle_for = 0

    def run(self, stop: threading.Event) -> None:
        incoming = select.poll()
        incoming.register(self._requests, select.POLLIN)
        while not stop.is_set():
            self._receive()
            is_busy = self._activity.is_busy()
            self._receive()
            real = time.monotonic_ns()
            passed, self._turn_at[is_busy] = min(real - self._turn_at.get(is_busy, real), 2 * _LONGEST_PAUSE), real
            pause = self._while_busy(real, passed) if is_busy else self._while_idle(real, passed)
            if pause < _MS:
                time.sleep(pause / 1e9)
            else:
                incoming.poll(pause / _MS)
        self._activity.close()

    def _receive(self) -> None:
        with contextlib.suppress(BlockingIOError):
            while True:
                request, [(_, _, sender)], _, address = self._requests.recvmsg(64, socket.CMSG_SPACE(_CREDENTIALS.size))
                process, user, _ = _CREDENTIALS.unpack(sender)
                if user == os.getuid():
                    self._note(process, address, *protocol.REQUEST.unpack(request))
        if self._device_users and self._device_users.isdisjoint(self._activity.processes):
            self._device_users, self._page.origin = set(), protocol.UNSET

    def _note(self, process: int, address: bytes, reason: Reason, thread: int, until: int) -> None:
        self._activity.add(process)
        self._has_news |= reason != Reason.POLL
        if reason in (Reason.POLL, Reason.POLL_AFTER_WORK):
            self._pollers[thread] = address
            self._polling.discard(thread)
        elif reason != Reason.JOINS:
            self._waiters[thread] = _Waiter(address, reason, until)
        if reason == Reason.DEVICE:
            self._device_users.add(process)

    def _has_launched(self) -> bool:
        before, self._launches = self._launches, self._page.launches
        return bool(before != self._launches)

    def _while_busy(self, real: int, passed: int) -> int:
        """Like the next, it gives the time until its next turn."""
        self._busy_since, is_awaited = self._busy_since or real, bool(self._waiters or self._pollers)
        if real - self._progress_at < _BUSY_PATIENCE or not is_awaited:
            if self._has_launched():
                self._progress_at, self._idle_for = real, 0
        else:
            ahead = [each.until for each in self._waiters.values() if each.reason == Reason.DEVICE]
            self._move_to(min(ahead, default=self._page.now + passed))
            self._wake_pollers()
        return min(max((real - self._busy_since) // 8, _MS // 10), 2 * _MS if is_awaited else _LONGEST_PAUSE)

    def _while_idle(self, real: int, passed: int) -> int:
        self._busy_since, self._progress_at = None, real
        self._idle_for = 0 if self._has_launched() else self._idle_for + passed
        self._has_news |= bool(self._polling)  # they have found something
        self._polling.clear()
        if self._pollers and self._has_news and self._poll_rounds < _MOST_POLL_ROUNDS:
            self._wake_pollers()
            return 0
        due = min((each.until for each in self._waiters.values()), default=None)
        if due is not None and any(each.reason == Reason.DEVICE for each in self._waiters.values()):
            self._move_to(due)
            return 0
        # Nothing in the job will happen sooner, but something outside it may: so this time really passes.
        if due is not None or self._pollers or self._idle_for > _IDLE_PATIENCE:
            self._move_to(self._page.now + passed if due is None else min(self._page.now + passed, due))
        longest = 5 * _MS if self._pollers else _LONGEST_PAUSE
        return longest if due is None else min(max(due - self._page.now, 0), longest)

    def _move_to(self, now: int) -> None:
        if now > self._page.now:
            self._page.now, self._has_news, self._poll_rounds = now, True, 0
        for thread in [thread for thread, each in self._waiters.items() if each.until <= self._page.now]:
            self._turn_at.pop(False, None)  # what follows is work
            self._wake(self._waiters.pop(thread).address)

    def _wake_pollers(self) -> None:
        self._has_news, self._poll_rounds = False, self._poll_rounds + 1
        self._polling.update(self._pollers)
        while self._pollers:
            self._wake(self._pollers.popitem()[1])

    def _wake(self, address: bytes) -> None:
        with contextlib.suppress(OSError):  # something else has woken it
            self._requests.sendto(b".", address)


@contextlib.contextmanager
def kept_clock() -> Iterator[str]:
    """Gives its name."""
    with (
        open(os.memfd_create("foothill-clock"), "r+b") as file,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as own,
    ):
        file.truncate(ctypes.sizeof(protocol.Page))
        page, name = protocol.page_in(file.fileno()), f"{os.getpid()}.{file.fileno()}"
        page.origin, page.time, page.monotonic = protocol.UNSET, time.time_ns(), time.monotonic_ns()
        own.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        own.setblocking(False)
        own.bind(protocol.address_of(name))
        stop = threading.Event()
        thread = threading.Thread(target=_Keeper(page, own).run, args=[stop], daemon=True)
        thread.start()
        try:
            yield name
        finally:
            stop.set()
            thread.join()

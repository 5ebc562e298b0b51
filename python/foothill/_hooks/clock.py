"""Under --clock predicted, the clocks of `time` read the host's predicted time.

It is installed as the interpreter starts, before any `from time import time`.
"""

import functools
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from foothill._install import owners

_CLOCKS = ("time", "monotonic", "perf_counter")
# Python and PyTorch keep the real clock for their timeouts, except in these.
_STOPWATCHES = ("<timeit-src>", "/timeit.py", "/logging/", "/utils/benchmark/")
_PATIENCE_NS = 10**9
_TICK_NS = 1000

_real_ns, _real_sleep = time.monotonic_ns, time.sleep


def _machine() -> Any:
    return getattr(sys.modules.get("foothill._device"), "machine", None)


@functools.cache
def _reads_predicted(file: str) -> bool:
    return not owners.is_plumbing(file) or any(part in file for part in _STOPWATCHES)


class _Elapsed:
    """Once the device has been left alone for a second, it goes on at the real pace, so that any wait ends."""

    def __init__(self) -> None:
        self._predicted, self._since, self._idle, self._added, self._last = 0, _real_ns(), 0, 0, 0

    def nanoseconds(self) -> int:
        machine, real = _machine(), _real_ns()
        predicted = round(machine.host_seconds() * 1e9) if machine else 0
        if predicted != self._predicted:
            self._predicted, self._since, self._added = predicted, real, self._added + self._idle
        self._idle = max(0, real - self._since - _PATIENCE_NS)
        self._last = max(self._last + _TICK_NS, predicted + self._added + self._idle)
        return self._last

    def sleep(self, seconds: float) -> None:
        if machine := _machine():
            machine.sleep(seconds)
        else:
            self._added += round(seconds * 1e9)
            self._since = _real_ns()


class _StandIn:
    """For a function of `time`. Like that, and unlike a function of Python's, it does not bind as a method."""

    def __init__(self, name: str, predicted: Callable[..., Any]) -> None:
        self._real, self._predicted = getattr(time, name), predicted
        functools.update_wrapper(self, self._real)
        setattr(time, name, self)

    def __call__(self, *arguments: Any) -> Any:
        caller = sys._getframe().f_back
        return (self._predicted if caller and _reads_predicted(caller.f_code.co_filename) else self._real)(*arguments)

    def __reduce__(self) -> str:
        return str(self._real.__name__)


def install() -> None:
    if isinstance(time.sleep, _StandIn):
        return
    elapsed = _Elapsed()

    def serve(name: str) -> None:
        start = getattr(time, f"{name}_ns")()
        _StandIn(f"{name}_ns", lambda: start + elapsed.nanoseconds())
        _StandIn(name, lambda: (start + elapsed.nanoseconds()) / 1e9)

    def sleep(seconds: float) -> None:
        _real_sleep(seconds)
        if threading.current_thread() is threading.main_thread():
            elapsed.sleep(seconds)

    for name in _CLOCKS:
        serve(name)
    _StandIn("sleep", sleep)

"""Puts the job's clock behind `time`, `asyncio` and `os.sched_yield`.

It is installed as the interpreter starts, before any `from time import time`.
"""

import functools
import os
import selectors
import sys
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any

from foothill._clock import servers, vllm_labels
from foothill._clock.member import Clock
from foothill._hooks.after_import import after_import
from foothill._install import owners

# Python and PyTorch keep the real clock for their timeouts, except in these.
_STOPWATCHES = (
    "<timeit-src>",
    "/timeit.py",
    "/logging/",
    "/asyncio/",
    "/utils/benchmark/",
    "/foothill/_tuning/client.py",
)

clock: Clock | None = None


@functools.cache
def _reads_predicted(file: str) -> bool:
    return not owners.is_plumbing(file) or any(part in file for part in _STOPWATCHES)


class _StandIn:
    """For a built-in function. Like that, and unlike a function of Python's, it does not bind as a method."""

    def __init__(self, module: ModuleType, name: str, predicted: Callable[..., Any]) -> None:
        self._real, self._predicted = getattr(module, name), predicted
        functools.update_wrapper(self, self._real)
        self.__module__ = module.__name__
        setattr(module, name, self)

    def __call__(self, *arguments: Any) -> Any:
        caller = sys._getframe().f_back
        if caller and (caller.f_code.co_filename, caller.f_code.co_name) == ("<string>", "__init__"):
            caller = caller.f_back  # a dataclass's default
        return (self._predicted if caller and _reads_predicted(caller.f_code.co_filename) else self._real)(*arguments)

    def __reduce__(self) -> str:
        return str(self._real.__name__)


def _time_event_loops(clock: Clock) -> None:
    class Selector(selectors.EpollSelector):
        def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
            if timeout is None or timeout <= 0:
                return super().select(timeout)
            if ready := super().select(0):
                return ready
            clock.sleep(timeout, self.fileno())
            return super().select(0)

    loop = sys.modules["asyncio.selector_events"].BaseSelectorEventLoop
    start = loop.__init__
    loop.__init__ = lambda self, selector=None: start(self, selector or Selector())


def _replace_uvloop() -> None:
    """Its timers are compiled, and read the real clock."""
    vars(sys.modules["uvloop"])["Loop"] = sys.modules["asyncio"].SelectorEventLoop


def install(name: str) -> None:
    global clock
    if clock is not None:
        return
    try:
        own = clock = Clock(name)
    except OSError as error:
        print(
            f"foothill: process {os.getpid()} reads the real clock, as the run's is out of reach: {error}",
            file=sys.stderr,
        )
        return

    def serve(name: str, start: str) -> None:
        _StandIn(time, f"{name}_ns", lambda: own.now() + own.starts[start])
        _StandIn(time, name, lambda: (own.now() + own.starts[start]) / 1e9)

    for served, start in (("time", "time"), ("monotonic", "monotonic"), ("perf_counter", "monotonic")):
        serve(served, start)
    _StandIn(time, "sleep", own.sleep)
    _StandIn(os, "sched_yield", own.poll)
    servers.install(own)
    vllm_labels.install()
    after_import("asyncio.selector_events", lambda: _time_event_loops(own))
    after_import("uvloop", _replace_uvloop)

"""Named ranges. A profile that asks for them shows each over the kernels that were launched within it."""

import contextlib
import dataclasses
import itertools
import threading
import warnings
from collections.abc import Callable
from typing import Any

import torch

from foothill._device import machine

_DEFAULT = "default"


@dataclasses.dataclass
class Range:
    message: str
    domain: str
    launches: range  # by their numbers in this process


listeners: list[Callable[[Range], None]] = []

_numbers = itertools.count(1)
_open: dict[int, Range] = {}
_pushed: dict[tuple[int, str], list[int]] = {}  # by thread and domain


def _stack(domain: str) -> list[int]:
    return _pushed.setdefault((threading.get_ident(), domain), [])


class annotate(contextlib.ContextDecorator):
    """A range around a with block, or around each call of a function."""

    def __init__(self, message: str = "", stream: torch.Stream | None = None, domain: str = _DEFAULT) -> None:
        self.message, self.stream, self.domain = message, stream, domain
        self.range_id = 0

    def _recreate_cm(self) -> "annotate":
        return annotate(self.message, self.stream, self.domain)

    def __call__(self, func: Any) -> Any:
        self.message = self.message or func.__name__
        return super().__call__(func)

    def __enter__(self) -> "annotate":
        self.range_id = mstx.range_start(self.message, self.stream, self.domain)
        return self

    def __exit__(self, *exception: object) -> None:
        mstx.range_end(self.range_id, self.domain)


class mstx:
    """As with the vendor, a bad argument gives a warning and no range."""

    annotate = mstx_range = annotate

    @staticmethod
    def range_start(message: str, stream: torch.Stream | None = None, domain: str = _DEFAULT) -> int:
        is_named = all(isinstance(name, str) and name for name in (message, domain))
        if not is_named or not isinstance(stream, torch.Stream | None):
            warnings.warn("Invalid mstx range: it needs a message, a stream or None, and a domain.", stacklevel=2)
            return 0
        number, now = next(_numbers), machine.launches()
        _open[number] = Range(message, domain, range(now, now))
        return number

    @staticmethod
    def range_end(range_id: int, domain: str = _DEFAULT) -> None:
        if ended := _open.pop(range_id, None):
            ended.launches = range(ended.launches.start, machine.launches())
            for listener in listeners:
                listener(ended)

    @staticmethod
    def range_push(message: str, stream: torch.Stream | None = None, domain: str = _DEFAULT) -> int:
        """Returns the range's depth, or -1."""
        if not (number := mstx.range_start(message, stream, domain)):
            return -1
        _stack(domain).append(number)
        return len(_stack(domain)) - 1

    @staticmethod
    def range_pop(domain: str = _DEFAULT) -> int:
        if not (stack := _stack(domain)):
            return -1
        mstx.range_end(stack.pop(), domain)
        return len(stack)

    @staticmethod
    def mark(message: str, stream: torch.Stream | None = None, domain: str = _DEFAULT) -> None:
        mstx.range_end(mstx.range_start(message, stream, domain), domain)

"""What the machine does, as it happens: allocations, events, syncs and findings."""

import dataclasses
import json
import traceback
from collections.abc import Callable
from typing import Any

from foothill._device import machine


@dataclasses.dataclass(frozen=True)
class Notice:
    subjects: list[int]
    site: int
    detail: dict[str, Any]  # of a finding


Subscriber = Callable[[Notice], None]

_subscribers: dict[str, tuple[Subscriber, ...]] = {}


def _deliver(what: str, subjects: list[int], site: int, detail: str) -> None:
    for subscriber in _subscribers.get(what, ()):
        subscriber(Notice(subjects, site, json.loads(detail) if detail else {}))


def subscribe(what: str, subscriber: Subscriber) -> None:
    if not _subscribers:
        machine.listen(_deliver)
    _subscribers[what] = (*_subscribers.get(what, ()), subscriber)


def unsubscribe(what: str, subscriber: Subscriber) -> None:
    _subscribers[what] = tuple(other for other in _subscribers[what] if other != subscriber)


def stack_of(site: int) -> traceback.StackSummary:
    frames = reversed(machine.stack(site))
    return traceback.StackSummary(traceback.FrameSummary(*frame, lookup_line=False) for frame in frames)

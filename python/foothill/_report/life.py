"""When a process lived and launched, by the real clock; and from that, which processes ran one after another."""

import bisect
import dataclasses
import math
from collections.abc import Sequence

from foothill._io.reading import Json


@dataclasses.dataclass(frozen=True)
class Life:
    """Times are nanoseconds on the monotonic clock, but for `born`, which is seconds since 1970."""

    pid: int = 0
    born: float = 0
    ancestors: Sequence[int] = ()  # the nearest first
    command: Sequence[str] = ()
    start: float = 0
    end: float = math.inf
    pauses: Sequence[tuple[float, float]] = ()  # without a launch
    has_ended: bool = True  # and was not killed outright
    is_saved: bool = True  # with every launch

    @classmethod
    def of(cls, events: Sequence[Json]) -> "Life":
        """From the log that src/machine/recorder.cpp writes."""
        first, *rest = (event for event in events if event["event"] != "found")
        pauses = [(event["last_launch"], event["at"]) for event in rest if event["event"] == "launched"]
        is_saved = bool(rest) and rest[-1]["event"] != "launched"
        return cls(
            **{name: first[name] for name in ("pid", "born", "ancestors", "command")},
            start=first["at"],
            end=[first, *rest][-1]["at"],
            pauses=[*pauses, *([(rest[-1]["last_launch"], math.inf)] if is_saved else [])],
            has_ended=any(event["event"] == "ended" for event in rest),
            is_saved=is_saved,
        )

    def waits_for(self, other: "Life") -> bool:
        return any(start <= other.start and other.end <= end for start, end in self.pauses)


def longest_chain(lives: Sequence[Life], times: Sequence[int]) -> list[int]:
    """The indices of the processes, no two of them side by side, whose times add up to the most.

    Two are side by side if both were alive at once, unless one started the other and launched nothing meanwhile.
    """
    children: dict[int | None, list[int]] = {}
    by_pid = {life.pid: at for at, life in sorted(enumerate(lives), key=lambda item: item[1].start)}
    for at, life in enumerate(lives):
        elders = (by_pid[pid] for pid in life.ancestors if pid in by_pid and lives[by_pid[pid]].start < life.start)
        children.setdefault(next(elders, None), []).append(at)

    def total(chain: list[int]) -> int:
        return sum(times[at] for at in chain)

    def among(chains: dict[int, list[int]]) -> list[int]:
        order = sorted(chains, key=lambda at: lives[at].end)
        best: list[list[int]] = [[]]
        for count, at in enumerate(order):
            before = bisect.bisect_right(order, lives[at].start, hi=count, key=lambda other: lives[other].end)
            best.append(max(best[-1], best[before] + chains[at], key=total))
        return best[-1]

    def under(parent: int | None) -> list[int]:
        chains = {at: under(at) for at in children.get(parent, [])}
        if parent is None:
            return among(chains)
        awaited = {at: chain for at, chain in chains.items() if lives[parent].waits_for(lives[at])}
        return max([parent, *among(awaited)], among(chains), key=total)

    return under(None)

"""Tells when a rank that waits for others will wait for ever.

A rank that has waited for a while, or has left, says so in the store of each of its groups. Ranks that agree never
come here but to leave.
"""

import contextlib
import dataclasses
import itertools
import json
import os
import socket
import time
from collections.abc import Iterable, Sequence
from typing import Any

import psutil
import torch.distributed as dist

from foothill import _core
from foothill._install import owners
from foothill._io.reading import Json

Line = tuple[str, int]
Fault = tuple[str, Line | None]  # what has happened, and the line of the rank that it is about
Awaited = tuple[int, Sequence[int]]  # a group's number, and places among its ranks that run

_STEADY_SECONDS = 1.9  # for which nothing may change before a verdict
_IDLE_SECONDS = 45
_BUSY_SHARE = 0.03  # of a core, above which a process is at work


@dataclasses.dataclass(frozen=True)
class _Member:
    rank: int  # in the whole job
    host: str
    pid: int

    @property
    def name(self) -> str:
        return f"{self.host}:{self.pid}"

    def cpu_seconds(self) -> float | None:
        """With its children's. None where that cannot be seen."""
        with contextlib.suppress(psutil.Error):
            if self.host == socket.gethostname():
                process = psutil.Process(self.pid)
                return float(sum(sum(each.cpu_times()[:4]) for each in (process, *process.children(recursive=True))))
        return None


@dataclasses.dataclass(frozen=True)
class _Group:
    store: Any
    own: int
    ranks: Sequence[int]

    def member(self, rank: int) -> _Member:
        return _Member(self.ranks[rank], *json.loads(self.store.get(f"who/{rank}")))

    def status(self, rank: int) -> Json:
        return dict(json.loads(self.store.get(f"status/{rank}")))

    def say(self, status: Json) -> None:
        whole = self.store._underlying_non_prefix_store
        if (path := getattr(whole, "path", None)) and not os.path.exists(path):  # a file store would wait for it
            return
        with contextlib.suppress(RuntimeError):  # the store has gone with the rank that kept it
            self.store.set(f"status/{self.own}", json.dumps(status))


@dataclasses.dataclass
class _Steady:
    """Something that is looked at again and again."""

    value: object = None
    since: float = dataclasses.field(default_factory=time.monotonic)

    def seconds_as(self, value: object) -> float:
        if value != self.value:
            self.value, self.since = value, time.monotonic()
        return time.monotonic() - self.since


def _idle_limit() -> float:
    given = os.environ.get("HCCL_EXEC_TIMEOUT", "")
    return (int(given) or float("inf")) if given.isdecimal() else _IDLE_SECONDS


def _text(line: Line) -> str:
    return f"{line[0]}:{line[1]}"


def _line_in(call: str) -> Line:
    file, _, number = call.partition(" at ")[2].rpartition(":")
    return file, int(number)


def _departure(rank: int, call: str, member: int, status: Json) -> Fault:
    line = tuple(status["line"]) if status.get("line") else None
    return f"rank {rank} waits in {call}, but rank {member} {status['left']}", line


class Overseer:
    def __init__(self, machine: _core.Machine) -> None:
        self._machine = machine
        self._groups: dict[int, _Group] = {}
        self._numbers = itertools.count()
        self._lines: dict[int, Line] = {}
        self._last: Line | None = None  # of a collective
        self._said: Json = {}
        self._statuses, self._idle = _Steady(), _Steady()
        self._cpu = (0.0, 0.0)  # when it was last looked at, and what it was

    def join(self, store: Any, own: int, ranks: Sequence[int]) -> int:
        """Before the group's ranks meet, so that no one reads what an earlier job has left there."""
        group = _Group(dist.PrefixStore("foothill", store), own, ranks)
        group.store.set(f"who/{own}", json.dumps([socket.gethostname(), os.getpid()]))
        group.say({})
        self._groups[number := next(self._numbers)] = group
        return number

    def line(self, site: int) -> Line:
        """Of a call that is being made."""
        if site and site not in self._lines:
            self._lines[site] = owners.own_line((file, number) for file, number, _ in self._machine.stack(site))
        self._last = self._lines[site] if site else owners.users_line()
        return self._last

    def left(self, number: int) -> None:
        line = owners.users_line()
        self._leave([number], f"has destroyed its process group at {_text(line)}", line)

    def leave_all(self) -> None:
        since = f" after its call at {_text(self._last)}" if self._last else " without a call"
        self._leave(list(self._groups), f"has exited{since}", self._last)

    def _leave(self, numbers: Iterable[int], how: str, line: Line | None) -> None:
        for number in numbers:
            if (group := self._groups.pop(number, None)) and "left" not in self._said:
                group.say({"left": how, "line": line})

    def _say(self, status: Json) -> None:
        if status != self._said:
            self._said = status
            for group in self._groups.values():
                group.say(status)

    def resumed(self) -> None:
        if "left" not in self._said:
            self._say({})
        self._statuses, self._idle = _Steady(), _Steady()

    def _give_up(self, call: str, fault: Fault) -> Fault:
        self._say({"left": f"has given up, since {fault[0]}", "line": _line_in(call)})
        return fault

    def lost(self, call: str, awaited: Awaited, message: bytes) -> Fault:
        number, ranks = awaited
        with contextlib.suppress(RuntimeError, KeyError):  # the store may have gone too
            group = self._groups[number]
            for rank in ranks:
                if rank != group.own and "left" in (status := group.status(rank)):
                    return self._give_up(call, _departure(group.ranks[group.own], call, group.ranks[rank], status))
        what = "did not come within the group's timeout" if b"Timed out" in message else "has exited or was killed"
        return self._give_up(call, (f"this rank waits in {call}, but another {what}", None))

    def stalled(self, call: str, awaited: Sequence[Awaited], progress: int) -> Fault | None:
        try:
            fault = self._verdict(call, awaited, progress)
        except (RuntimeError, KeyError):  # without the store, a broken connection or the timeout ends the wait
            return None
        return fault and self._give_up(call, fault)

    def _verdict(self, call: str, awaited: Sequence[Awaited], progress: int) -> Fault | None:
        group = self._groups[awaited[0][0]]
        own = group.member(group.own)
        peers = [self._groups[number].member(rank) for number, ranks in awaited for rank in ranks]
        activity = [progress, self._machine.launches(), int(time.process_time())]  # other threads may be at work
        self._say({"call": call, "waits": sorted({peer.name for peer in peers}), "activity": activity})

        direct = {group.member(rank): group.status(rank) for rank in awaited[0][1] if rank != group.own}
        statuses = self._closure(own)
        is_steady = self._statuses.seconds_as((direct, statuses)) > _STEADY_SECONDS
        if gone := next((member for member, status in direct.items() if "left" in status), None):
            return _departure(own.rank, call, gone.rank, direct[gone]) if is_steady else None
        if all(statuses.values()):
            others = [status for member, status in statuses.items() if member != own and "call" in status]
            calls = [
                f"rank {member.rank} " + (f"waits in {status['call']}" if "call" in status else status["left"])
                for member, status in sorted(statuses.items(), key=lambda item: item[0].rank)
            ]
            peer = _line_in(others[0]["call"]) if others else None
            return ("the ranks wait for each other: " + ", and ".join(calls), peer) if is_steady else None
        return self._idleness(own, call, [member for member, status in statuses.items() if not status])

    def _closure(self, own: _Member) -> dict[_Member, Json]:
        """The status of all that this rank waits for, and that those wait for. It is empty for one that is at large."""
        known = {
            group.member(rank).name: (group, rank)
            for group in self._groups.values()
            for rank in range(len(group.ranks))
        }
        found: dict[_Member, Json] = {}
        pending, seen = [own.name], {own.name}
        while pending:
            group, rank = known[pending.pop()]
            status = found[group.member(rank)] = group.status(rank)
            pending += sorted(set(status.get("waits", ())) - seen)
            seen.update(pending)
        return found

    def _idleness(self, own: _Member, call: str, at_large: Sequence[_Member]) -> Fault | None:
        now, used = time.monotonic(), [member.cpu_seconds() for member in at_large]
        total = sum(filter(None, used))
        if None in used or total - self._cpu[1] > 0.25 + _BUSY_SHARE * (now - self._cpu[0]) or not self._idle.value:
            self._cpu, self._idle = (now, total), _Steady(True)
        if now - self._idle.since < (limit := _idle_limit()):
            return None
        ranks = ", ".join(str(member.rank) for member in at_large)
        return (
            f"rank {own.rank} waits in {call}, but rank {ranks} has done nothing for {limit} s; "
            "that limit is foothill's, and HCCL_EXEC_TIMEOUT sets another"
        ), None

"""One process's record, and the lines and streams that it refers to."""

import collections
import dataclasses
import functools
import itertools
import json
import os
import re
from pathlib import Path

from foothill import _core
from foothill._install import layout
from foothill._install.owners import Owner, owner
from foothill._io.reading import Json
from foothill._report.life import Life
from foothill._report.places import NOWHERE, Frame
from foothill._report.saved import FOUND, SAVED, Saved, Stream

_PYTORCHS_MODELS = re.compile(r"/torch/(nn/modules/(transformer|rnn)\.py|optim/\w+\.py|distributed/(fsdp|pipelining)/)")


def seconds(picoseconds: float) -> float:
    return picoseconds / 1e12


def _tell_generated_code(frames: list[Frame]) -> None:
    """Code in a string is the user's only if some was run as a program, other than multiprocessing's own."""
    starters = {frame.caller for frame in frames if re.search(r"/multiprocessing/(spawn|forkserver)\.py$", frame.file)}
    in_strings = [frame for frame in frames if frame.file == "<string>"]
    if not any(frame.function == "<module>" and frame.site not in starters for frame in in_strings):
        for frame in in_strings:
            frames[frame.site] = dataclasses.replace(frame, file="<generated>")


class Record:
    def __init__(self, data: Saved, rank: int | None = None, journal: _core.Journal | None = None) -> None:
        self.data = data
        self.journal = journal
        self.rank = rank
        self.life = Life()
        self._is_torn = False
        self._labels = {lane.stream: lane.label for lane in data.streams if lane.label}
        self._lines: dict[tuple[int, bool], Frame] = {}
        _tell_generated_code(data.frames)

    @staticmethod
    def parse(text: str) -> "Record":
        return Record(SAVED.validate_python(json.loads(text)))

    @staticmethod
    def read(log: Path) -> "Record | None":
        """Its process may be at work still. None if it has saved nothing yet, or had no room."""
        try:
            *lines, rest = log.read_bytes().split(b"\n")
            events = list(map(json.loads, lines))
            life, raw = Life.of(events), json.loads(log.with_suffix(".json").read_bytes())
        except (OSError, ValueError, KeyError):
            return None
        data = SAVED.validate_python(raw)
        data.add([FOUND.validate_python(event) for event in events if event["event"] == "found"])
        path = log.with_suffix(".journal")
        journal = _core.Journal(os.fsencode(path)) if life.is_saved and path.exists() else None
        if journal is None:
            data.traced_launches, data.trace_cut_short = 0, data.progress.launches > 0
        record = Record(data, events[0]["rank"], journal)
        record.life, record._is_torn = life, bool(rest)
        return record

    def gaps(self, name: str) -> list[str]:
        """Why a finding of this process may have been lost."""
        causes = {
            f"{name} was stopped while it wrote to its record": self._is_torn,
            f"in {name}, a page of pinned memory could not be watched while a copy used it": self.data.has_lapsed,
        }
        return [cause for cause, holds in causes.items() if holds]

    def order(self) -> tuple[int, int, str]:
        """By rank, and then by what the process did."""
        work = [self.data.memory, self.data.sites, self.data.frames]
        return -1 if self.rank is None else self.rank, -self.data.progress.elapsed, repr(work)

    def stack(self, site: int) -> list[Frame]:
        """Innermost first."""
        frames = []
        while site:
            frames.append(self.data.frames[site])
            site = frames[-1].caller
        return frames

    def own_stack(self, site: int) -> list[Frame]:
        """The frames of the user's own code, outermost first."""
        return [frame for frame in reversed(self.stack(site)) if owner(frame.file) is Owner.USER]

    def line(self, site: int, in_library: bool = False) -> Frame:
        """The innermost line of the user's own code, or failing that of a library other than torch."""
        if (site, in_library) not in self._lines:
            floor = Owner.LIBRARY if in_library else Owner.USER
            best = min(self.stack(site), key=lambda frame: max(floor, owner(frame.file)), default=NOWHERE)
            self._lines[site, in_library] = best
        return self._lines[site, in_library]

    def inner_line(self, site: int) -> Frame:
        """The innermost line of a library, or of a part of PyTorch that makes many launches."""
        below = itertools.takewhile(lambda frame: owner(frame.file) is not Owner.USER, self.stack(site))
        telling = (
            frame for frame in below if owner(frame.file) is Owner.LIBRARY or _PYTORCHS_MODELS.search(frame.file)
        )
        return next(telling, None) or self.line(site)

    @functools.cached_property
    def _frameworks(self) -> set[tuple[str, int]]:
        """The user's lines that spend most of the time, in many lines of a library."""
        times: collections.Counter[tuple[str, int]] = collections.Counter()
        inner = collections.defaultdict(set)
        for each in self.data.sites:
            own = self.line(each.site).key
            times[own] += each.total.time
            inner[own].add(self.inner_line(each.site).key)
        whole = times.total()
        return {line for line, time in times.items() if 2 * time > whole and len(inner[line]) > 2}

    def costly_line(self, site: int) -> tuple[Frame, Frame | None]:
        """The line that time and memory go to. If that is inside a framework, with the user's that called it."""
        own = self.line(site)
        is_inside = own.key in self._frameworks and (inner := self.inner_line(site)) != own
        return (inner, own) if is_inside else (own, None)

    def costly_place(self, site: int) -> Json:
        line, caller = self.costly_line(site)
        return line.place() | ({"function": line.function, "called_from": caller.place()} if caller else {})

    def is_pytorchs_own(self, site: int) -> bool:
        """Whether the call is one that DDP, FSDP or GradScaler makes for itself, which no user can change."""
        file = next((frame.file for frame in self.stack(site) if not frame.file.startswith(layout.COMPAT)), "")
        return owner(file) is Owner.PLUMBING and re.search(r"/torch/(distributed|amp|nn/parallel)/", file) is not None

    def is_collective(self, stream: Stream) -> bool:
        return self._labels.get(stream, "").startswith("hccl")

    def variable(self, stream: Stream) -> str | None:
        """What the program can call the stream by, if its source says."""
        if stream.index == 0:
            return f"torch.npu.default_stream({stream.device or ''})"
        made = {self.line(site).source for site in self.data.stream_sites.get(stream.handle, ())}
        named = re.fullmatch(r"([\w.]+)\s*(?::[^=]+)?=\s*[\w.]*Stream\([^()]*\)\s*(#.*)?", made.pop()) if made else None
        return named[1] if named and not made else None

    def stream_name(self, stream: Stream, with_variable: bool = False) -> str:
        if stream.is_host:
            return "the host"
        if stream.index == 0:
            return f"npu:{stream.device} default stream"
        name = f"npu:{stream.device} {self._labels.get(stream, f'stream {stream.index}')}"
        return f"{name} ({variable})" if with_variable and (variable := self.variable(stream)) else name

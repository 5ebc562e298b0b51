"""One process's record, as src/machine/record.cpp writes it, and the source lines that it refers to."""

import dataclasses
import functools
import json
import linecache
import os
import re
import sysconfig
from pathlib import Path

from foothill import _core
from foothill._install import layout
from foothill._io import secrets
from foothill._io.reading import Json
from foothill._report.life import Life

HOST = (-1, 0)
FINDING_TABLES = ("races", "unrecorded", "concerns")

_USER, _LIBRARY, _PLUMBING = range(3)


def seconds(picoseconds: int) -> float:
    return picoseconds / 1e12


def source_line(file: str, line: int) -> str:
    return _masked(linecache.getline(file, line))


_masked = functools.lru_cache(maxsize=1 << 16)(secrets.in_code)


def finding_key(table: str, index: int, raw: Json) -> object:
    """Concerns come sorted; the other two tables only grow at the end."""
    return (raw["rule"], raw["op"], raw["site"]) if table == "concerns" else (table, index)


def _add_findings(data: Json, events: list[Json]) -> None:
    """Those that were logged after the record was saved."""
    data["frames"] += [frame for event in events for frame in event["frames"]][len(data["frames"]) :]
    for table in FINDING_TABLES:
        saved = {finding_key(table, *item) for item in enumerate(data[table])}
        logged = enumerate(raw for event in events for raw in event[table])
        data[table] += [raw for index, raw in logged if finding_key(table, index, raw) not in saved]
    for event in events[-1:]:
        known = {tuple(stream[:2]) for stream in data["streams"]}
        data["streams"] += [stream for stream in event["streams"] if tuple(stream[:2]) not in known]
        data["stream_sites"] = event["stream_sites"] + data["stream_sites"]
        data["has_lapsed"] |= event["has_lapsed"]


@dataclasses.dataclass(frozen=True)
class Frame:
    site: int
    file: str
    line: int
    function: str

    @property
    def source(self) -> str:
        return source_line(self.file, self.line).strip()

    def place(self) -> Json:
        return {"file": self.file, "line": self.line, "source": self.source}


NOWHERE = Frame(0, "<unknown>", 0, "")


def where(place: Json) -> str:
    """file:line, as short as it can be made from the working folder."""
    file = place["file"]
    if os.path.isabs(file) and not os.path.relpath(file).startswith(os.pardir):
        file = os.path.relpath(file)
    return f"{re.split(r'(?:site|dist)-packages/', file)[-1]}:{place['line']}"


@functools.cache
def _owner(file: str) -> int:
    if file.startswith("<"):
        return _USER if file in ("<string>", "<stdin>") else _PLUMBING
    if file.startswith((layout.PACKAGE + os.sep, layout.COMPAT + os.sep)):
        return _PLUMBING
    if installed := re.search(r"/(?:site|dist)-packages/([^/]+)", file):
        return _PLUMBING if installed[1] in ("torch", "numpy") else _LIBRARY
    tools = tuple(sysconfig.get_path(name) + os.sep for name in ("stdlib", "scripts"))
    return _PLUMBING if file.startswith(tools) else _USER


class Record:
    def __init__(self, data: Json, rank: int | None = None, journal: _core.Journal | None = None) -> None:
        self.data = data
        self.journal = journal
        self.rank = rank
        self.life = Life()
        self._is_torn = False
        self._labels = {(device, index): label for device, index, label, *_ in self.data["streams"] if label}
        self._births = dict(self.data["stream_sites"])
        self._lines: dict[tuple[int, bool], Frame] = {}

    @staticmethod
    def read(log: Path) -> "Record | None":
        """Its process may be at work still. None if it has saved nothing yet, or had no room."""
        try:
            *lines, rest = log.read_bytes().split(b"\n")
            events = list(map(json.loads, lines))
            life, data = Life.of(events), json.loads(log.with_suffix(".json").read_bytes())
        except (OSError, ValueError, KeyError):
            return None
        _add_findings(data, [event for event in events if event["event"] == "found"])
        path = log.with_suffix(".journal")
        journal = _core.Journal(os.fsencode(path)) if life.is_saved and path.exists() else None
        if journal is None:
            data |= {"traced_launches": 0, "trace_cut_short": data["progress"]["launches"] > 0}
        record = Record(data, events[0]["rank"], journal)
        record.life, record._is_torn = life, bool(rest)
        return record

    @property
    def has_findings(self) -> bool:
        return any(self.data[table] for table in FINDING_TABLES)

    def gaps(self, name: str) -> list[str]:
        """Why a finding of this process may have been lost."""
        causes = {
            f"{name} was stopped while it wrote to its record": self._is_torn,
            f"in {name}, a page of pinned memory could not be watched while a copy used it": self.data["has_lapsed"],
        }
        return [cause for cause, holds in causes.items() if holds]

    def order(self) -> tuple[int, int, str]:
        """By rank, and then by what the process did."""
        work = [self.data["memory"], self.data["sites"], self.data["frames"]]
        return -1 if self.rank is None else self.rank, -self.data["progress"]["elapsed"], repr(work)

    def stack(self, site: int) -> list[Frame]:
        """Innermost first."""
        frames = []
        while site:
            caller, file, line, function = self.data["frames"][site]
            frames.append(Frame(site, file, line, function))
            site = caller
        return frames

    def own_stack(self, site: int) -> list[Frame]:
        """The frames of the user's own code, outermost first."""
        return [frame for frame in reversed(self.stack(site)) if _owner(frame.file) == _USER]

    def line(self, site: int, in_library: bool = False) -> Frame:
        """The innermost line of the user's own code, or failing that of a library other than torch."""
        if (site, in_library) not in self._lines:
            floor = _LIBRARY if in_library else _USER
            best = min(self.stack(site), key=lambda frame: max(floor, _owner(frame.file)), default=NOWHERE)
            self._lines[site, in_library] = best
        return self._lines[site, in_library]

    def is_pytorchs_own(self, site: int) -> bool:
        """Whether the call is one that DDP, FSDP or GradScaler makes for itself, which no user can change."""
        files = (frame.file for frame in self.stack(site) if not frame.file.startswith(layout.COMPAT))
        return re.search(r"-packages/torch/(distributed|amp|nn/parallel)/", next(files, "")) is not None

    def is_collective(self, stream: list[int]) -> bool:
        return str(self._labels.get((stream[0], stream[1]), "")).startswith("hccl")

    def variable(self, stream: list[int], handle: int) -> str | None:
        """What the program can call the stream by, if its source says."""
        if stream[1] == 0:
            return f"torch.npu.default_stream({stream[0] or ''})"
        made = {self.line(site).source for site in self._births.get(handle, ())}
        named = re.fullmatch(r"([\w.]+)\s*(?::[^=]+)?=\s*[\w.]*Stream\([^()]*\)\s*(#.*)?", made.pop()) if made else None
        return named[1] if named and not made else None

    def stream_name(self, stream: list[int], handle: int | None = None) -> str:
        device, index = stream
        if (device, index) == HOST:
            return "the host"
        if index == 0:
            return f"npu:{device} default stream"
        variable = self.variable(stream, handle) if handle else None
        return f"npu:{device} {self._labels.get((device, index), f'stream {index}')}" + (
            f" ({variable})" if variable else ""
        )

"""The collectives of a profile, from all the ranks together.

A collective's time on one rank includes its wait for the others. So the shortest of each size is taken.
"""

import collections
import functools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, NamedTuple

import pydantic

from foothill import _core
from foothill._calibration import rows
from foothill._calibration.kernels import Kernel
from foothill._calibration.readers.exchanges import collective_of
from foothill._io import reading

MAX_BYTES = 1 << 30
METADATA = "profiler_metadata.json"
_ONE_RUN_SECONDS = 60  # calls of one name that end further apart are of different runs
_SERVER_RANKS = 8

_Amount = Annotated[float, pydantic.Field(ge=0, lt=1e9)]


class _Times(pydantic.BaseModel):
    start_us: Annotated[float, pydantic.Field(ge=0, lt=1e19, alias="Start Timestamp(us)")] = 0
    elapsed_ms: _Amount = pydantic.Field(alias="Elapse Time(ms)")


class _Link(pydantic.BaseModel):
    megabytes: _Amount = pydantic.Field(alias="Transit Size(MB)")


class _Entry(pydantic.BaseModel):
    times: _Times = pydantic.Field(alias="Communication Time Info")
    links: dict[str, _Link] = pydantic.Field(alias="Communication Bandwidth Info")


class _Steps(pydantic.RootModel[dict[str, dict[str, dict[str, _Entry]]]]):
    """By step, then by "collective" or "p2p", then by name."""


class _Group(pydantic.BaseModel):
    global_ranks: list[Annotated[int, pydantic.Field(ge=0, lt=1 << 24)]] = []


class _Metadata(pydantic.BaseModel):
    parallel_group_info: dict[str, _Group] = {}


class Call(NamedTuple):
    """One rank's part in a collective."""

    path: str
    number: int  # in its file
    name: str  # the same on all its ranks, as in hcom_allReduce__170_1_1@GROUP
    end_seconds: float
    microseconds: float
    members: list[int]  # of its group, where the profile has them
    message_bytes: float = 0  # as a database of timings gives it
    transit_bytes: float = 0  # or else what came over this rank's links
    leaves_server: bool = False


def groups_in(metadata: object, where: str) -> dict[str, list[int]]:
    """By a group's name, and by the number that the profiler makes of it."""

    def half(name: str, factor: int) -> int:
        return functools.reduce(lambda total, letter: (total * factor + ord(letter)) % (1 << 32), name, 0)

    groups = reading.validate(_Metadata, metadata, where).parallel_group_info
    return {
        key: group.global_ranks
        for name, group in groups.items()
        for key in (name, str(half(name, 29) << 32 | half(name, 131)))
    }


def is_communication(start: str) -> bool:
    return start.lstrip().startswith("{") and '"Communication Time Info"' in start


def metadata_of(path: str) -> Path | None:
    folder = Path(os.path.abspath(path)).parent
    return next((each for each in (folder / METADATA, folder.parent / METADATA) if each.is_file()), None)


def calls_in(path: str) -> Iterator[Call]:
    steps = reading.validate(_Steps, reading.read_json(path, MAX_BYTES), path).root
    beside = metadata_of(path)
    groups = groups_in(reading.read_json(beside, MAX_BYTES), str(beside)) if beside else {}
    entries = (item for step in steps.values() for kind in step.values() for item in kind.items())
    for number, (name, entry) in enumerate((item for item in entries if not item[0].startswith("Total")), 1):
        sizes = collections.defaultdict(float, {link: each.megabytes * 1e6 for link, each in entry.links.items()})
        # SDMA is the sum of the links inside a server.
        transit = sizes["RDMA"] + (sizes["SDMA"] or sizes["HCCS"] + sizes["PCIE"] + sizes["SIO"])
        elapsed, members = round(entry.times.elapsed_ms * 1e3, 3), groups.get(name.partition("@")[2], [])
        end = (entry.times.start_us + elapsed) / 1e6
        yield Call(path, number, name, end, elapsed, members, 0, transit, sizes["RDMA"] > 0)


def _together(calls: Iterable[Call]) -> Iterator[list[Call]]:
    """The parts of each collective. Ranks that pass messages along a line each count their own."""
    by_name: dict[str, list[list[Call]]] = collections.defaultdict(list)
    for call in sorted(calls, key=lambda each: each.end_seconds):
        runs = by_name[call.name]
        if not runs or call.end_seconds - runs[-1][-1].end_seconds > _ONE_RUN_SECONDS:
            runs.append([])
        runs[-1].append(call)
    for parts in (parts for runs in by_name.values() for parts in runs):
        is_line = collective_of(parts[0].name) == _core.Collective.send and len(parts) > 2
        yield from ([part] for part in parts) if is_line else [parts]


def _size(kind: _core.Collective, transit: float, ranks: int) -> float:
    """What each rank must receive, whatever the algorithm, turned back into the message."""
    if kind in (_core.Collective.all_gather, _core.Collective.reduce_scatter):
        return transit / (ranks - 1)
    rounds = {_core.Collective.all_reduce: 2, _core.Collective.all_to_all: 1}.get(kind)
    return transit * ranks / (rounds * (ranks - 1)) if rounds else transit


def _describe(parts: list[Call]) -> tuple[Kernel, str | None]:
    first, members = parts[0], max((part.members for part in parts), key=len)
    bare = Kernel(first.name.partition("__")[0] + "_")
    if (kind := collective_of(bare.type)) is None:
        return bare, "collectives of an unknown kind"
    size, transit = max(part.message_bytes for part in parts), max(part.transit_bytes for part in parts)
    if not (size or transit) or len(members) == 1:
        return bare, "collectives that moved nothing, or do not say how much"
    ranks = 2 if kind == _core.Collective.send else len(members) or len({part.path for part in parts})
    leaves_server = any(part.leaves_server for part in parts)
    if ranks < 2 or (leaves_server and ranks <= _SERVER_RANKS and not members):
        return bare, f"collectives whose ranks are not known; give the folders of all ranks, with their {METADATA}"
    stride = (max(members) - min(members)) // (len(members) - 1) if members else 1
    sizes = ("message_bytes", max(1, round(size or _size(kind, transit, ranks)))), ("ranks", ranks)
    return bare._replace(sizes=(*sizes, ("stride", stride)) if stride > 1 else sizes), None


def rows_of(calls: Iterable[Call]) -> Iterator[rows.Row]:
    """One for each kind and size, and one for each collective that is of no use."""
    shortest: dict[Kernel, rows.Row] = {}
    for parts in _together(calls):
        (kernel, problem), quickest = _describe(parts), min(parts, key=lambda part: part.microseconds)
        row = rows.timed(quickest.path, quickest.number, kernel, quickest.microseconds, problem)
        if row.problem:
            yield row
        elif kernel not in shortest or quickest.microseconds < (shortest[kernel].microseconds or 0):
            shortest[kernel] = row
    yield from shortest.values()

"""What src/machine/record.cpp writes. Times are picoseconds."""

import dataclasses
from typing import NamedTuple

import pydantic

from foothill._report.places import Frame


@dataclasses.dataclass(frozen=True)
class Stream:
    device: int
    index: int
    handle: int

    @property
    def is_host(self) -> bool:
        return self.device < 0


@dataclasses.dataclass(frozen=True)
class Allocation:
    site: int
    stream: Stream


@dataclasses.dataclass(frozen=True)
class Access:
    op: str
    sequence: int
    site: int
    replay_site: int
    backward: bool
    writes: bool
    pinned: bool
    dtype: str
    address: int
    shape: list[int]
    stream: Stream
    allocation: Allocation


@dataclasses.dataclass(frozen=True)
class Place:
    role: str
    site: int
    access: Access | None = None


@dataclasses.dataclass(frozen=True)
class Finding:
    kind: str
    effect: str
    reason: str
    remedy: str
    op: str
    detail: str
    episode: int
    time: int
    count: int
    places: list[Place]
    is_ordered_later: bool

    def place(self, role: str) -> Place:
        return next(place for place in self.places if place.role == role)

    def access(self, role: str) -> Access:
        return next(place.access for place in self.places if place.role == role and place.access)


@dataclasses.dataclass(frozen=True)
class Progress:
    elapsed: int
    host: int
    device: int
    stalled: int
    launches: int
    kernels: int
    low: int
    high: int
    error: int


@dataclasses.dataclass(frozen=True)
class Total:
    launches: int
    time: int
    cube_flops: int | float
    vector_ops: int | float
    bytes: int | float
    measured_seconds: float
    corrected_seconds: float
    error_seconds: float
    unbacked_seconds: float
    low_seconds: float
    high_seconds: float


@dataclasses.dataclass(frozen=True)
class OpTotal:
    name: str
    family: str
    total: Total


@dataclasses.dataclass(frozen=True)
class SiteTotal:
    site: int
    total: Total


@dataclasses.dataclass(frozen=True)
class RangeTotal:
    name: str
    count: int
    total: Progress
    first: Progress


@dataclasses.dataclass(frozen=True)
class Lane:
    stream: Stream
    label: str
    launches: int
    busy: int


@dataclasses.dataclass(frozen=True)
class SkippedRead:
    site: int
    count: int


@dataclasses.dataclass(frozen=True)
class Peak:
    allocated_bytes: int
    reserved_bytes: int
    least_room_bytes: int = 0
    lacking_bytes: int = 0  # for the last request that failed


@dataclasses.dataclass(frozen=True)
class StepWork:
    tokens: float
    forward_flops: float
    computing: int
    communicating: int
    waiting: int


@dataclasses.dataclass(frozen=True)
class Training:
    rank: int
    ranks: int  # 0 outside a job
    has_trained: bool
    implied_messages: int
    lacks_stage: bool
    steps: list[StepWork]


@dataclasses.dataclass(frozen=True)
class Range:
    name: str
    start: int
    end: int


# These two go to the page's script as rows.
class Activity(NamedTuple):
    start: int
    end: int
    busy: int


class Level(NamedTuple):
    start: int
    highest_bytes: int
    last_bytes: int
    reserved_bytes: int


@dataclasses.dataclass(frozen=True)
class Outline:
    stream: Stream
    samples: list[Activity]


@dataclasses.dataclass(frozen=True)
class Live:
    site: int
    role: int
    bytes: int
    blocks: int


@dataclasses.dataclass(frozen=True)
class Occupancy:
    peak_time: int
    at_peak: list[Live]
    curve: list[Level]


@dataclasses.dataclass(frozen=True)
class Trace:
    launch_blocking: bool
    ranges: list[Range]
    outlines: list[Outline]
    occupancy: list[Occupancy]  # by device


@dataclasses.dataclass
class Found:
    """In the log, each has the findings and frames that are new since the one before."""

    findings: list[Finding]
    frames: list[Frame]  # by site
    has_lapsed: bool
    streams: list[Lane]
    stream_sites: dict[int, list[int]]  # where each was made, by its handle


@dataclasses.dataclass
class Saved(Found):
    progress: Progress
    ops: list[OpTotal]
    sites: list[SiteTotal]
    step_count: int
    steps: list[Progress]
    training: Training
    ranges: list[RangeTotal]
    skipped_reads: list[SkippedRead]
    memory: list[Peak]  # by device
    traced_launches: int
    trace_cut_short: bool
    trace: Trace = dataclasses.field(default_factory=lambda: Trace(False, [], [], []))

    def add(self, log: list[Found]) -> None:
        """What was logged after this was saved."""
        self.frames += [frame for found in log for frame in found.frames][len(self.frames) :]
        self.findings += [finding for found in log for finding in found.findings][len(self.findings) :]
        for last in log[-1:]:
            known = {lane.stream for lane in self.streams}
            self.streams += [lane for lane in last.streams if lane.stream not in known]
            self.stream_sites = last.stream_sites | self.stream_sites
            self.has_lapsed |= last.has_lapsed


FOUND, SAVED = pydantic.TypeAdapter(Found), pydantic.TypeAdapter(Saved)

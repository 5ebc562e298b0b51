"""Timelines as timeline.js draws them: lanes of spans, in whole picoseconds."""

import collections
import functools
from collections.abc import Iterable, Sequence

from foothill import _core
from foothill._io.reading import Json
from foothill._pages.render import pack
from foothill._report.finding import Finding, Named
from foothill._report.places import where
from foothill._report.record import Record
from foothill._report.saved import OpTotal, Range

Span = tuple[int, int, int, int]  # start, end, label, line

_MOST_BYTES = 12 << 20  # of all timelines in a page
_DEEPEST_RANGE = 4
_NO_LINE = -1


def _lane(name: str, spans: Iterable[Span], outline: Sequence[Sequence[int]] = ()) -> Json:
    """Gaps and lengths recur, where times do not, and so pack far better."""
    starts, ends, labels, lines = list(zip(*spans, strict=True)) or [(), (), (), ()]
    return {
        "name": name,
        "gaps": [start - end for start, end in zip(starts, (0, *ends), strict=False)],
        "lengths": [end - start for start, end in zip(starts, ends, strict=True)],
        "labels": labels,
        "lines": lines,
        "outline": outline,
    }


def _sort(op: OpTotal) -> str:
    if op.family in ("copy", "collective"):
        return op.family
    return "cube" if op.total.cube_flops else "vector"


def _range_lanes(ranges: Sequence[Range], labels: list[tuple[str, str]]) -> list[Json]:
    """One for each depth of nesting."""
    numbers: dict[str, int] = {}
    rows: list[list[Span]] = [[] for _ in range(_DEEPEST_RANGE)]
    # Ranges come as they close, so of two that coincide the outer one is the later.
    for each in reversed(sorted(ranges, key=lambda item: (-item.start, item.end))):  # noqa: C413
        name, start, end = each.name, each.start, each.end
        if numbers.setdefault(name, len(labels)) == len(labels):
            labels.append((name, "range"))
        if (row := next((row for row in rows if not row or row[-1][1] <= start), None)) is not None:
            row.append((start, end, numbers[name], _NO_LINE))
    return [_lane("" if depth else "ranges", row) for depth, row in enumerate(rows) if row]


def is_marked(finding: Finding) -> bool:
    """Whether the timeline shows it at its own launches, as opposed to all those of its line."""
    return "launch" in finding.at.about


def _marks(findings: Named, record: Record, kernels: Sequence[_core.Entry]) -> list[Json]:
    names = {lane.stream.handle: record.stream_name(lane.stream) for lane in record.data.streams}

    def point(access: Json, otherwise: int | None) -> Json:
        if access["stream"] and access["launch"] < len(kernels):
            kernel = kernels[access["launch"]]
            return {"lane": names[kernel.stream], "start": kernel.start, "end": kernel.end}
        return {"lane": "host", "start": otherwise, "end": otherwise}

    marks = []
    for name, finding in findings:
        points = [point(place.about, finding.time) for place in finding.culprits] if is_marked(finding) else []
        if points and points[0]["start"] is not None:
            marks.append({"name": name, "race": finding.severity == "error", "points": points})
    return marks


def of_process(record: Record, findings: Named) -> Json:
    trace, ops = record.data.trace, record.data.ops
    kernels, stalls = (record.journal.kernels(), record.journal.stalls()) if record.journal else ([], [])
    labels = [(op.name, _sort(op)) for op in ops] + [(op.name, "dispatch") for op in ops]
    labels.append(("waits for the device", "stall"))
    places: dict[tuple[str, str], int] = {}

    @functools.cache
    def line(site: int) -> int:
        place = record.costly_line(site)[0].place()
        return places.setdefault((where(place), place["source"]), len(places))

    host = [(stall.host_start, stall.host_end, 2 * len(ops), line(stall.site)) for stall in stalls]
    streams = collections.defaultdict(list)
    for kernel in kernels:
        if kernel.host_end > kernel.host_start:
            host.append((kernel.host_start, kernel.host_end, len(ops) + kernel.op, line(kernel.site)))
        streams[kernel.stream].append((kernel.start, kernel.end, kernel.op, line(kernel.site)))

    outlines = {None if outline.stream.is_host else outline.stream: outline.samples for outline in trace.outlines}
    lanes = [*_range_lanes(trace.ranges, labels), _lane("host", sorted(host), outlines.get(None, ()))]
    for stream in (lane.stream for lane in record.data.streams):
        lanes.append(_lane(record.stream_name(stream), streams[stream.handle], outlines.get(stream, ())))
    memory = [
        {"name": f"npu:{device} memory", "peak_time": occupancy.peak_time, "levels": occupancy.curve}
        for device, occupancy in enumerate(trace.occupancy)
        if occupancy.curve
    ]
    return {
        "end": record.data.progress.elapsed,
        "labels": labels,
        "lines": list(places),
        "lanes": lanes,
        "memory": memory,
        "marks": _marks(findings, record, kernels),
    }


def of_schedule(schedule: Json) -> Json:
    numbers: dict[tuple[str, str], int] = {}
    cores: list[list[Span]] = [[] for _ in schedule["cores"]]
    for core, start, length, label in schedule["lanes"]:
        sort = "cube" if schedule["cores"][core].startswith("AIC") else "vector"
        number = numbers.setdefault((label, sort), len(numbers))
        cores[core].append((round(start * 1e12), round((start + length) * 1e12), number, _NO_LINE))
    lanes = [_lane(name, sorted(spans)) for name, spans in zip(schedule["cores"], cores, strict=True) if spans]
    end = max((span[1] for spans in cores for span in spans), default=0)
    return {"end": end, "labels": list(numbers), "lines": [], "lanes": lanes, "memory": [], "marks": []}


class Budget:
    """Packs timelines for as long as the page has room."""

    def __init__(self) -> None:
        self._left = _MOST_BYTES

    @property
    def spent(self) -> bool:
        return self._left < 0

    def pack(self, timeline: Json) -> str | None:
        packed = pack(timeline)
        self._left -= len(packed)
        return None if self.spent else packed

"""Timelines as timeline.js draws them: lanes of spans, in whole picoseconds."""

import collections
import functools
from collections.abc import Iterable, Sequence

from foothill._io.reading import Json
from foothill._pages.render import pack
from foothill._report.record import HOST, Record, where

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


def _sort(op: Json) -> str:
    if op["family"] in ("copy", "collective"):
        return str(op["family"])
    return "cube" if op["cube_flops"] else "vector"


def _range_lanes(ranges: Sequence[tuple[str, int, int]], labels: list[tuple[str, str]]) -> list[Json]:
    """One for each depth of nesting."""
    numbers: dict[str, int] = {}
    rows: list[list[Span]] = [[] for _ in range(_DEEPEST_RANGE)]
    # Ranges come as they close, so of two that coincide the outer one is the later.
    for name, start, end in reversed(sorted(ranges, key=lambda item: (-item[1], item[2]))):  # noqa: C413
        if numbers.setdefault(name, len(labels)) == len(labels):
            labels.append((name, "range"))
        if (row := next((row for row in rows if not row or row[-1][1] <= start), None)) is not None:
            row.append((start, end, numbers[name], _NO_LINE))
    return [_lane("" if depth else "ranges", row) for depth, row in enumerate(rows) if row]


def _marks(findings: Sequence[tuple[str, Json]], record: Record, kernels: Sequence[Sequence[int]]) -> list[Json]:
    def point(access: Json, otherwise: int | None) -> Json:
        if access["stream"] and access["launch"] < len(kernels):
            _, device, index, _, _, _, start, end, _ = kernels[access["launch"]]
            return {"lane": record.stream_name([device, index]), "start": start, "end": end}
        return {"lane": "host", "start": otherwise, "end": otherwise}

    marks = []
    for name, finding in findings:
        found = round(finding["predicted_at_seconds"] * 1e12) if "first" in finding else None
        points = [point(finding[side], found) for side in ("first", "second", "use") if side in finding]
        if points[0]["start"] is not None:
            marks.append({"name": name, "race": "first" in finding, "points": points})
    return marks


def of_process(record: Record, findings: Sequence[tuple[str, Json]]) -> Json:
    """`findings` are its races and warnings, with their names in the page."""
    trace, ops = record.data["trace"], record.data["ops"]
    kernels, stalls = (record.journal.kernels(), record.journal.stalls()) if record.journal else ([], [])
    labels = [(op["name"], _sort(op)) for op in ops] + [(op["name"], "dispatch") for op in ops]
    labels.append(("waits for the device", "stall"))
    places: dict[tuple[str, str], int] = {}

    @functools.cache
    def line(site: int) -> int:
        place = record.line(site).place()
        return places.setdefault((where(place), place["source"]), len(places))

    host = [(start, end, 2 * len(ops), line(site)) for site, start, end in stalls]
    streams = collections.defaultdict(list)
    for op, device, index, site, issued, dispatched, start, end, _ in kernels:
        if dispatched > issued:
            host.append((issued, dispatched, len(ops) + op, line(site)))
        streams[device, index].append((start, end, op, line(site)))

    outlines = {tuple(stream): samples for stream, samples in trace["outlines"]}
    lanes = [*_range_lanes(trace["ranges"], labels), _lane("host", sorted(host), outlines.get(HOST, ()))]
    for device, index, *_ in record.data["streams"]:
        name = record.stream_name([device, index])
        lanes.append(_lane(name, streams[device, index], outlines.get((device, index), ())))
    memory = [
        {"name": f"npu:{device} memory", "peak_time": occupancy["peak_time"], "levels": occupancy["curve"]}
        for device, occupancy in enumerate(trace["occupancy"])
        if occupancy["curve"]
    ]
    return {
        "end": record.data["progress"]["elapsed"],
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

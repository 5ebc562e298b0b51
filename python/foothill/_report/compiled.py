"""What foothill.compile did to one graph, and its way into the report of `foothill run`."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Sequence
from pathlib import Path

from foothill._io.reading import Json
from foothill._io.units import counted, duration
from foothill._processes.recording import Recording
from foothill._report.places import where

FORMAT = 1


@dataclasses.dataclass(frozen=True)
class Fused:
    pattern: str
    operator: str
    file: str
    line: int
    remark: str = ""
    count: int = 1
    predicted_saved_seconds: float = 0.0


@dataclasses.dataclass(frozen=True)
class Missed:
    pattern: str
    reason: str
    file: str
    line: int
    count: int = 1


@dataclasses.dataclass(frozen=True)
class Report:
    """Times are those of the graph's kernels in one call, without the host's."""

    fused: list[Fused] = dataclasses.field(default_factory=list)
    near_misses: list[Missed] = dataclasses.field(default_factory=list)
    frozen_tensors: int = 0
    launches_before: int = 0
    predicted_seconds_before: float = 0.0
    launches_after: int = 0
    predicted_seconds_after: float = 0.0

    def as_json(self) -> Json:
        return {"format": FORMAT, **dataclasses.asdict(self)}

    def __str__(self) -> str:
        return "\n".join(f"{label:<12}{text}" for label, text in rows([self.as_json()]))


def leave(report: Report) -> None:
    """For `foothill run`, if this process is under one that has not ended."""
    if request := Recording.requested():
        with contextlib.suppress(FileNotFoundError), open(Path(request.folder, f"{os.getpid()}.compiled"), "a") as file:
            file.write(json.dumps(report.as_json()) + "\n")


def read(folder: Path) -> list[Json]:
    texts = sorted(path.read_text() for path in folder.glob("*.compiled"))  # the names differ from run to run
    # A process that was killed may leave its last line unfinished.
    return [json.loads(line) for text in texts for line in text.split("\n")[:-1]]


def _merged(reports: Sequence[Json], part: str, *keys: str) -> list[Json]:
    merged: dict[object, Json] = {}
    for entry in (entry for report in reports for entry in report[part]):
        key = tuple(entry[name] for name in ("pattern", "file", "line", *keys))
        if key not in merged:
            merged[key] = dict(entry)
            continue
        for name in {"count", "predicted_saved_seconds"} & entry.keys():
            merged[key][name] += entry[name]
    return list(merged.values())


def fused(reports: Sequence[Json]) -> list[Json]:
    """For all the graphs together, by line; the greatest gain first."""
    return sorted(_merged(reports, "fused", "operator"), key=lambda each: -each["predicted_saved_seconds"])


def near_misses(reports: Sequence[Json]) -> list[Json]:
    return sorted(_merged(reports, "near_misses", "reason"), key=lambda each: -each["count"])


def _describe_fused(each: Json) -> str:
    saved = each["predicted_saved_seconds"]
    gain = f"{'saves' if saved >= 0 else 'costs'} {duration(abs(saved))}"
    text = f"{each['count']} x {each['pattern']} at {where(each)} as {each['operator']}, {gain}"
    return "; ".join(filter(None, [text, each["remark"]]))


def _describe_miss(each: Json) -> str:
    return f"{each['count']} x {each['pattern']} at {where(each)}: {each['reason']}"


def rows(reports: Sequence[Json], limit: int | None = None) -> list[tuple[str, str]]:
    """Labels and texts: the totals, and then up to `limit` fusions and as many near misses."""
    if not reports:
        return []

    def change(name: str) -> list[float]:
        return [sum(report[f"{name}_{when}"] for report in reports) for when in ("before", "after")]

    launches = "{:,} launches became {:,}".format(*change("launches"))
    seconds = "a predicted {} of kernels became {}".format(*map(duration, change("predicted_seconds")))
    return [
        ("compiled", f"{counted(len(reports), 'graph')}: {launches}, and {seconds}"),
        *(("  fused", _describe_fused(each)) for each in fused(reports)[:limit]),
        *(("  missed", _describe_miss(each)) for each in near_misses(reports)[:limit]),
    ]

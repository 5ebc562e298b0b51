"""Predicted time and memory, from the records of a program's processes."""

import collections
import statistics
from collections.abc import Sequence

from foothill._report.record import Json, Record, seconds

_IDLE = {"elapsed": 0, "host": 0, "device": 0, "stalled": 0, "launches": 0}


def _stretch(progress: Json) -> Json:
    bound = "host" if progress["host"] > progress["device"] else "device"
    return {
        "launches": progress["launches"],
        "predicted_seconds": seconds(progress["elapsed"]),
        "host_dispatch_seconds": seconds(progress["host"]),
        "host_stall_seconds": seconds(progress["stalled"]),
        "device_busy_seconds": seconds(progress["device"]),
        "bound": bound if progress["launches"] else None,
    }


def _steps(record: Record) -> Json:
    each = record.data["steps"]
    # The first step also holds the loading and the optimizer's own set-up.
    steady = each[1:] or each
    median = statistics.median_low(step["elapsed"] for step in steady) if steady else None
    return {
        "count": record.data["step_count"],
        "steady": next((_stretch(step) for step in steady if step["elapsed"] == median), None),
        "each": [_stretch(step) for step in each],
    }


def _ranges(record: Record) -> list[Json]:
    def entry(raw: Json) -> Json:
        total, first, count = raw["total"]["elapsed"], raw["first"]["elapsed"], raw["count"]
        steady = (total - first) // (count - 1) if count > 1 else total
        return {"name": raw["name"], "count": count, **_stretch(raw["total"]), "steady_seconds": seconds(steady)}

    return sorted(map(entry, record.data["ranges"]), key=lambda item: -item["predicted_seconds"])


def _ops(records: Sequence[Record]) -> list[Json]:
    totals: dict[tuple[str, str], collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for record in records:
        for op in record.data["ops"]:
            if op["launches"]:
                figures = ("launches", "time", "cube_flops", "vector_ops", "bytes")
                totals[op["name"], op["family"]].update({figure: op[figure] for figure in figures})
    ranked = sorted(totals.items(), key=lambda item: (-item[1]["time"], item[0]))
    return [
        {"name": name, "family": family, "predicted_seconds": seconds(total.pop("time")), **total}
        for (name, family), total in ranked
    ]


def _lines(records: Sequence[Record]) -> list[Json]:
    found: dict[tuple[str, int], Json] = {}
    for record in records:
        for site, launches, time in record.data["sites"]:
            frame = record.line(site)
            if (frame.file, frame.line) not in found:
                found[frame.file, frame.line] = {**frame.place(), "launches": 0, "predicted_seconds": 0}
            found[frame.file, frame.line]["launches"] += launches
            found[frame.file, frame.line]["predicted_seconds"] += time  # whole picoseconds until the end
    ranked = sorted(found.values(), key=lambda line: (-line["predicted_seconds"], line["file"], line["line"]))
    return [{**line, "predicted_seconds": seconds(line["predicted_seconds"])} for line in ranked]


def _peak(records: Sequence[Record], column: int) -> int:
    return max((device[column] for record in records for device in record.data["memory"]), default=0)


def _process(record: Record) -> Json:
    return {
        "rank": record.rank,
        **_stretch(record.data["progress"]),
        "peak_memory_bytes": _peak([record], 0),
        "streams": [
            {"name": record.stream_name([device, index]), "launches": launches, "busy_seconds": seconds(busy)}
            for device, index, _, launches, busy in record.data["streams"]
        ],
    }


def timing(records: Sequence[Record]) -> Json:
    """Processes are taken to run side by side: times are the slowest one's, and counts are sums."""
    slowest = max(records, key=lambda record: record.data["progress"]["elapsed"], default=None)
    return {
        **_stretch(slowest.data["progress"] if slowest else _IDLE),
        "launches": sum(record.data["progress"]["launches"] for record in records),
        "peak_memory_bytes": _peak(records, 0),
        "peak_reserved_bytes": _peak(records, 1),
        "steps": _steps(slowest) if slowest else {"count": 0, "steady": None, "each": []},
        "ranges": _ranges(slowest) if slowest else [],
        "ops": _ops(records),
        "lines": _lines(records),
        "processes": [_process(record) for record in records],
        "trace": {
            "launches": sum(record.data["traced_launches"] for record in records),
            "truncated": any(record.data["trace_cut_short"] for record in records),
        },
    }

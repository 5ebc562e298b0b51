"""Predicted time and memory, from the records of a program's processes."""

import collections
import statistics
from collections.abc import Sequence

from foothill._calibration.store import shares
from foothill._io.reading import Json
from foothill._report.life import longest_chain
from foothill._report.record import Record, seconds

_FIGURES = ("launches", "time", "cube_flops", "vector_ops", "bytes")
_BASIS = ("measured_seconds", "corrected_seconds", "error_seconds")
_PROGRESS = ("elapsed", "host", "device", "stalled", "launches")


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


def _basis(totals: Sequence[Json]) -> Json:
    whole = seconds(sum(total["time"] for total in totals))
    return shares(whole, *(sum(total[figure] for total in totals) for figure in _BASIS))


def _op(name: str, family: str, total: Json) -> Json:
    basis = _basis([total])
    return {
        "name": name,
        "family": family,
        "predicted_seconds": seconds(total["time"]),
        **{figure: total[figure] for figure in _FIGURES if figure != "time"},
        "source": max(("analytic", "corrected", "measured"), key=lambda source: basis[f"{source}_share"]),
        "expected_error": basis["expected_error"],
    }


def _ops(records: Sequence[Record]) -> list[Json]:
    totals: dict[tuple[str, str], collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for record in records:
        for op in record.data["ops"]:
            if op["launches"]:
                totals[op["name"], op["family"]].update({figure: op[figure] for figure in _FIGURES + _BASIS})
    ranked = sorted(totals.items(), key=lambda item: (-item[1]["time"], item[0]))
    return [_op(name, family, total) for (name, family), total in ranked]


def _lines(records: Sequence[Record]) -> list[Json]:
    places: dict[tuple[str, int], Json] = {}
    totals: dict[tuple[str, int], collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for record in records:
        for site, *figures in record.data["sites"]:
            frame = record.line(site)
            places[frame.file, frame.line] = frame.place()
            totals[frame.file, frame.line].update(dict(zip(_FIGURES, figures, strict=True)))
    ranked = sorted(totals.items(), key=lambda item: (-item[1]["time"], item[0]))
    return [{**places[line], "predicted_seconds": seconds(total.pop("time")), **total} for line, total in ranked]


def _peak(records: Sequence[Record], column: int) -> int:
    return max((device[column] for record in records for device in record.data["memory"]), default=0)


def _process(record: Record) -> Json:
    return {
        "rank": record.rank,
        "ended": record.life.has_ended,
        "times_cut_short": not record.life.is_saved,
        **_stretch(record.data["progress"]),
        "peak_memory_bytes": _peak([record], 0),
        "streams": [
            {"name": record.stream_name([device, index]), "launches": launches, "busy_seconds": seconds(busy)}
            for device, index, _, launches, busy in record.data["streams"]
        ],
    }


def slowest(records: Sequence[Record]) -> Record | None:
    return max(records, key=lambda record: record.data["progress"]["elapsed"], default=None)


def timing(records: Sequence[Record]) -> Json:
    """Counts are sums. Times add up over processes that ran one after another, and are otherwise the slowest's."""
    last = slowest(records)
    progress = [record.data["progress"] for record in records]
    chain = longest_chain([record.life for record in records], [each["elapsed"] for each in progress])
    return {
        **_stretch({figure: sum(progress[at][figure] for at in chain) for figure in _PROGRESS}),
        "launches": sum(record.data["progress"]["launches"] for record in records),
        "peak_memory_bytes": _peak(records, 0),
        "peak_reserved_bytes": _peak(records, 1),
        "steps": _steps(last) if last else {"count": 0, "steady": None, "each": []},
        "ranges": _ranges(last) if last else [],
        "basis": _basis([op for record in records for op in record.data["ops"]]),
        "ops": _ops(records),
        "lines": _lines(records),
        "processes": [_process(record) for record in records],
        "trace": {
            "launches": sum(record.data["traced_launches"] for record in records),
            "truncated": any(record.data["trace_cut_short"] for record in records),
        },
    }

"""Predicted time and memory, from the records of a program's processes."""

import collections
import dataclasses
import operator
import statistics
from collections.abc import Iterable, Sequence
from typing import TypeVar

from foothill._calibration.store import shares
from foothill._io.reading import Json
from foothill._report.doubt import Doubt, of_stretch
from foothill._report.life import longest_chain
from foothill._report.record import Record, seconds
from foothill._report.saved import Peak, Progress, RangeTotal, Total

_Figures = TypeVar("_Figures", Total, Progress)
_Key = TypeVar("_Key", tuple[str, str], tuple[str, int])


def _sum(kind: type[_Figures], items: Sequence[_Figures]) -> _Figures:
    return kind(**{field.name: sum(getattr(item, field.name) for item in items) for field in dataclasses.fields(kind)})


def _stretch(progress: Progress, host: Doubt) -> Json:
    doubt = of_stretch(progress, host)
    bound = "host" if progress.host > progress.device else "device"
    return {
        "launches": progress.launches,
        "predicted_seconds": seconds(progress.elapsed),
        "predicted_range_seconds": doubt.around(seconds(progress.elapsed)),
        "expected_error": round(doubt.error, 4),
        "host_dispatch_seconds": seconds(progress.host),
        "host_stall_seconds": seconds(progress.stalled),
        "device_busy_seconds": seconds(progress.device),
        "bound": bound if progress.launches else None,
    }


def steady_step(record: Record) -> int | None:
    """The median one. The first also holds the loading and the optimizer's own set-up."""
    times = [step.elapsed for step in record.data.steps]
    first = 1 if times[1:] else 0
    return times.index(statistics.median_low(times[first:]), first) if times else None


def _steps(record: Record, host: Doubt) -> Json:
    each, steady = [_stretch(step, host) for step in record.data.steps], steady_step(record)
    return {"count": record.data.step_count, "steady": None if steady is None else each[steady], "each": each}


def _ranges(record: Record, host: Doubt) -> list[Json]:
    def entry(raw: RangeTotal) -> Json:
        later = Progress(*map(operator.sub, vars(raw.total).values(), vars(raw.first).values()))
        calls, count = (later, raw.count - 1) if raw.count > 1 else (raw.total, 1)
        steady = seconds(calls.elapsed // count)
        return {
            "name": raw.name,
            "count": raw.count,
            **_stretch(raw.total, host),
            "steady_seconds": steady,
            "steady_range_seconds": of_stretch(calls, host).around(steady),
        }

    return sorted(map(entry, record.data.ranges), key=lambda item: -item["predicted_seconds"])


def _basis(total: Total) -> Json:
    parts = total.measured_seconds, total.corrected_seconds, total.error_seconds, total.unbacked_seconds
    return shares(seconds(total.time), *parts)


def _cost(total: Total) -> Json:
    work = {"cube_flops": total.cube_flops, "vector_ops": total.vector_ops, "bytes": total.bytes}
    return {
        "predicted_seconds": seconds(total.time),
        "predicted_range_seconds": [total.low_seconds, total.high_seconds],
        "launches": total.launches,
        **work,
    }


def _ranked(keyed: Iterable[tuple[_Key, Total]]) -> list[tuple[_Key, Total]]:
    groups = collections.defaultdict(list)
    for key, total in keyed:
        groups[key].append(total)
    return sorted(((key, _sum(Total, each)) for key, each in groups.items()), key=lambda item: (-item[1].time, item[0]))


def _op(name: str, family: str, total: Total) -> Json:
    basis = _basis(total)
    return {
        "name": name,
        "family": family,
        **_cost(total),
        "source": max(("analytic", "corrected", "measured"), key=lambda source: basis[f"{source}_share"]),
        "expected_error": basis["expected_error"],
        "unbacked_share": basis["unbacked_share"],
    }


def _ops(records: Sequence[Record]) -> list[Json]:
    ran = (((op.name, op.family), op.total) for record in records for op in record.data.ops if op.total.launches)
    return [_op(name, family, total) for (name, family), total in _ranked(ran)]


def _lines(records: Sequence[Record]) -> list[Json]:
    sites = [(record.costly_line(each.site)[0].key, record, each) for record in records for each in record.data.sites]
    examples = {line: (record, each.site) for line, record, each in sites}
    ranked = _ranked((line, each.total) for line, _, each in sites)
    return [{**Record.costly_place(*examples[line]), **_cost(total)} for line, total in ranked]


def _peak(records: Sequence[Record]) -> Peak:
    peaks = [Peak(0, 0), *(peak for record in records for peak in record.data.memory)]
    return Peak(max(peak.allocated_bytes for peak in peaks), max(peak.reserved_bytes for peak in peaks))


def _process(record: Record, host: Doubt) -> Json:
    return {
        "rank": record.rank,
        "ended": record.life.has_ended,
        "times_cut_short": not record.life.is_saved,
        **_stretch(record.data.progress, host),
        "peak_memory_bytes": _peak([record]).allocated_bytes,
        "streams": [
            {"name": record.stream_name(lane.stream), "launches": lane.launches, "busy_seconds": seconds(lane.busy)}
            for lane in record.data.streams
        ],
    }


def slowest(records: Sequence[Record]) -> Record | None:
    return max(records, key=lambda record: record.data.progress.elapsed, default=None)


def timing(records: Sequence[Record], host: Doubt) -> Json:
    """Counts are sums. Times add up over processes that ran one after another, and are otherwise the slowest's."""
    last, peak = slowest(records), _peak(records)
    progress = [record.data.progress for record in records]
    chain = longest_chain([record.life for record in records], [each.elapsed for each in progress])
    return {
        **_stretch(_sum(Progress, [progress[at] for at in chain]), host),
        "launches": sum(each.launches for each in progress),
        "peak_memory_bytes": peak.allocated_bytes,
        "peak_reserved_bytes": peak.reserved_bytes,
        "steps": _steps(last, host) if last else {"count": 0, "steady": None, "each": []},
        "ranges": _ranges(last, host) if last else [],
        "basis": _basis(_sum(Total, [op.total for record in records for op in record.data.ops])),
        "ops": _ops(records),
        "lines": _lines(records),
        "processes": [_process(record, host) for record in records],
        "trace": {
            "launches": sum(record.data.traced_launches for record in records),
            "truncated": any(record.data.trace_cut_short for record in records),
        },
    }

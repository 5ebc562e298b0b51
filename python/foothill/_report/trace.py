"""The predicted timeline, as a Chrome trace."""

import functools
from collections.abc import Iterator, Sequence

from foothill._io import chrome_trace
from foothill._io.reading import Json
from foothill._report.places import where
from foothill._report.record import Record

FORMAT = 1

_HOST, _RANGES = 1, 2  # threads; the streams follow


def _events(process: int, record: Record, chip: str) -> Iterator[Json]:
    def span(name: str, category: str, thread: int, start: int, end: int, **details: object) -> Json:
        return chrome_trace.span(process, thread, name, category, start / 1e6, end / 1e6, details)

    line = functools.cache(lambda site: where(record.costly_line(site)[0].place()))
    kernels, stalls = (record.journal.kernels(), record.journal.stalls()) if record.journal else ([], [])
    threads = {lane.stream.handle: 3 + at for at, lane in enumerate(record.data.streams)}
    yield chrome_trace.process_name(
        process, f"{chip}, predicted" + ("" if record.rank is None else f", rank {record.rank}")
    )
    yield chrome_trace.thread_name(process, _HOST, "host")
    yield chrome_trace.thread_name(process, _RANGES, "host ranges")
    for lane in record.data.streams:
        yield chrome_trace.thread_name(process, threads[lane.stream.handle], record.stream_name(lane.stream))

    in_use: dict[int, int] = {}
    for kernel in kernels:
        name, at = record.data.ops[kernel.op].name, line(kernel.site)
        if kernel.host_end > kernel.host_start:
            yield span(f"dispatch {name}", "dispatch", _HOST, kernel.host_start, kernel.host_end, line=at)
        yield span(name, "kernel", threads[kernel.stream], kernel.start, kernel.end, line=at)
        if in_use.get(kernel.device) != kernel.allocated_bytes:
            in_use[kernel.device] = kernel.allocated_bytes
            level = {"bytes": kernel.allocated_bytes}
            yield chrome_trace.counter(process, _HOST, f"npu:{kernel.device} memory", kernel.host_start / 1e6, level)
    for stall in stalls:
        yield span("wait for the device", "stall", _HOST, stall.host_start, stall.host_end, line=line(stall.site))
    # Ranges of different threads may cross, and those on one line of a trace must nest.
    lanes: list[list[int]] = [[]]  # the ends of what is open on each
    for each in sorted(record.data.trace.ranges, key=lambda each: (each.start, -each.end)):
        for ends in lanes:
            ends[:] = [end for end in ends if end > each.start]
        row = next((at for at, ends in enumerate(lanes) if not ends or each.end <= ends[-1]), len(lanes))
        thread = _RANGES + (row and len(threads) + row)
        if row == len(lanes):
            lanes.append([])
            yield chrome_trace.thread_name(process, thread, "host ranges")
        lanes[row].append(each.end)
        yield span(each.name, "range", thread, each.start, each.end)
    if record.data.trace_cut_short and kernels:
        yield chrome_trace.instant(process, _HOST, "trace cut short here", kernels[-1].host_end / 1e6)


def trace(records: Sequence[Record], chip: str) -> Iterator[str]:
    events = (event for process, record in enumerate(records, 1) for event in _events(process, record, chip))
    return chrome_trace.text_of(events, FORMAT, truncated=any(record.data.trace_cut_short for record in records))

"""The predicted timeline in Chrome's trace format, which Perfetto opens."""

import functools
import json
from collections.abc import Iterator, Sequence

from foothill._io.reading import Json
from foothill._report.record import Record, where

FORMAT = 1

_HOST, _RANGES = 1, 2  # threads; the streams follow


def _span(name: str, category: str, thread: int, start: int, end: int, **details: object) -> Json:
    times = {"ts": start / 1e6, "dur": (end - start) / 1e6}
    return {"ph": "X", "name": name, "cat": category, "tid": thread, **times, "args": details}


def _name(kind: str, thread: int, name: str) -> Json:
    return {"ph": "M", "name": f"{kind}_name", "tid": thread, "args": {"name": name}}


def _events(record: Record, title: str) -> Iterator[Json]:
    line = functools.cache(lambda site: where(record.line(site).place()))
    kernels, stalls = (record.journal.kernels(), record.journal.stalls()) if record.journal else ([], [])
    threads = {(device, index): 3 + at for at, (device, index, *_) in enumerate(record.data["streams"])}
    yield _name("process", _HOST, title)
    yield _name("thread", _HOST, "host")
    yield _name("thread", _RANGES, "host ranges")
    for stream, thread in threads.items():
        yield _name("thread", thread, record.stream_name(list(stream)))

    in_use: dict[int, int] = {}
    for op, device, index, site, issued, dispatched, start, end, allocated in kernels:
        name = record.data["ops"][op]["name"]
        if dispatched > issued:
            yield _span(f"dispatch {name}", "dispatch", _HOST, issued, dispatched, line=line(site))
        yield _span(name, "kernel", threads[device, index], start, end, line=line(site))
        if in_use.get(device) != allocated:
            in_use[device] = allocated
            yield {
                "ph": "C",
                "name": f"npu:{device} memory",
                "tid": _HOST,
                "ts": issued / 1e6,
                "args": {"bytes": allocated},
            }
    for site, start, end in stalls:
        yield _span("wait for the device", "stall", _HOST, start, end, line=line(site))
    for name, start, end in record.data["trace"]["ranges"]:
        yield _span(name, "range", _RANGES, start, end)
    if record.data["trace_cut_short"] and kernels:
        yield {"ph": "i", "s": "p", "name": "trace cut short here", "tid": _HOST, "ts": kernels[-1][5] / 1e6}


def chrome_trace(records: Sequence[Record], chip: str) -> str:
    events = []
    for process, record in enumerate(records, 1):
        title = f"{chip}, predicted" + ("" if record.rank is None else f", rank {record.rank}")
        events += [json.dumps({**event, "pid": process}) for event in _events(record, title)]
    truncated = any(record.data["trace_cut_short"] for record in records)
    header = json.dumps({"format": FORMAT, "otherData": {"times": "predicted", "truncated": truncated}})
    return header[:-1] + ', "traceEvents": [\n' + ",\n".join(events) + "\n]}\n"

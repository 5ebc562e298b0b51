"""Chrome's trace format, which Perfetto opens. Times are microseconds."""

import json
from collections.abc import Iterable, Iterator

from foothill._io.reading import Json


def process_name(process: int, name: str) -> Json:
    return {"ph": "M", "name": "process_name", "pid": process, "args": {"name": name}}


def thread_name(process: int, thread: int, name: str) -> Json:
    return {"ph": "M", "name": "thread_name", "pid": process, "tid": thread, "args": {"name": name}}


def span(process: int, thread: int, name: str, category: str, start: float, end: float, details: Json) -> Json:
    # Perfetto rounds a start and a length apart, to nanoseconds, and drops a span that then overlaps the last.
    first, last = round(start * 1e3), round(end * 1e3)
    where = {"pid": process, "tid": thread}
    return {
        "ph": "X",
        "name": name,
        "cat": category,
        **where,
        "ts": first / 1e3,
        "dur": (last - first) / 1e3,
        "args": details,
    }


def counter(process: int, thread: int, name: str, time: float, values: Json) -> Json:
    return {"ph": "C", "name": name, "pid": process, "tid": thread, "ts": time, "args": values}


def instant(process: int, thread: int, name: str, time: float) -> Json:
    return {"ph": "i", "s": "p", "name": name, "pid": process, "tid": thread, "ts": time}


def text_of(events: Iterable[Json], version: int, **about: object) -> Iterator[str]:
    """One event to a line."""
    header = json.dumps({"format": version, "otherData": {"times": "predicted", **about}})
    yield header[:-1] + ', "traceEvents": ['
    for index, event in enumerate(events):
        yield (",\n" if index else "\n") + json.dumps(event)
    yield "\n]}\n"

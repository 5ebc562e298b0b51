"""Chrome's trace format, which Perfetto opens. Times are microseconds."""

import json
from collections.abc import Iterable

from foothill._io.reading import Json


def process_name(process: int, name: str) -> Json:
    return {"ph": "M", "name": "process_name", "pid": process, "args": {"name": name}}


def thread_name(process: int, thread: int, name: str) -> Json:
    return {"ph": "M", "name": "thread_name", "pid": process, "tid": thread, "args": {"name": name}}


def span(process: int, thread: int, name: str, category: str, start: float, length: float, details: Json) -> Json:
    where = {"pid": process, "tid": thread}
    return {"ph": "X", "name": name, "cat": category, **where, "ts": start, "dur": length, "args": details}


def counter(process: int, thread: int, name: str, time: float, values: Json) -> Json:
    return {"ph": "C", "name": name, "pid": process, "tid": thread, "ts": time, "args": values}


def instant(process: int, thread: int, name: str, time: float) -> Json:
    return {"ph": "i", "s": "p", "name": name, "pid": process, "tid": thread, "ts": time}


def text_of(events: Iterable[Json], version: int, **about: object) -> str:
    """One event to a line."""
    header = json.dumps({"format": version, "otherData": {"times": "predicted", **about}})
    return header[:-1] + ', "traceEvents": [\n' + ",\n".join(map(json.dumps, events)) + "\n]}\n"

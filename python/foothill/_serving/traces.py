"""Reads a trace: Azure's, Mooncake's, or any CSV or JSON Lines file with a request in each row."""

import dataclasses
import hashlib
import io
import itertools
import json
import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foothill import _files, _serving_core, _tables
from foothill._errors import InputError
from foothill._serving import timestamps
from foothill._serving.recognition import is_json
from foothill._serving.workload import MOST_REQUESTS, Load, Trace

MAX_BYTES = 512 << 20

_INPUTS = (
    "input_length",
    "ContextTokens",
    "input_len",
    "input_tokens",
    "prompt_tokens",
    "prompt_len",
    "prompt_length",
    "num_prefill_tokens",
    "request_tokens",
    "input",
    "isl",
)
_OUTPUTS = (
    "output_length",
    "GeneratedTokens",
    "output_len",
    "output_tokens",
    "completion_tokens",
    "max_tokens",
    "num_decode_tokens",
    "response_tokens",
    "output",
    "osl",
)
_UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_SUFFIXES = {"": None, "sec": "s", "seconds": "s", **{unit: unit for unit in _UNITS}}
_TIMES = {
    _tables.key(name + suffix): unit
    for name in (
        "timestamp",
        "arrival_time",
        "arrival",
        "arrived_at",
        "time",
        "start_time",
        "datetime",
        "created_at",
        "ts",
        "t",
    )
    for suffix, unit in _SUFFIXES.items()
}
_PREFIXES = "hash_ids"
_DAY = 86_400
_LONGEST_SECONDS = 1e9


@dataclasses.dataclass
class _Columns:
    path: str
    input_name: str = ""
    time_name: str | None = None
    doubt: str | None = None
    lines: list[int] = dataclasses.field(default_factory=list)
    inputs: list[int] = dataclasses.field(default_factory=list)
    outputs: list[int] = dataclasses.field(default_factory=list)
    times: list[Any] = dataclasses.field(default_factory=list)
    prefixes: list[list[int]] = dataclasses.field(default_factory=list)

    def error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self.path}: line {line}: {problem}")

    def add(self, line: int, inputs: int, outputs: int, time: float | str | None, prefix: list[Any]) -> None:
        if not (0 < inputs <= _serving_core.MOST_TOKENS and 0 < outputs <= _serving_core.MOST_TOKENS):
            raise self.error(line, f"lengths must be from 1 to {_serving_core.MOST_TOKENS:,} tokens")
        if len(self.lines) == MOST_REQUESTS:
            raise self.error(line, f"a trace may have at most {MOST_REQUESTS:,} requests")
        if self.times and isinstance(time, str) != isinstance(self.times[0], str):
            raise self.error(line, f"{self.time_name}: {str(time)[:40]!r} is not written as the first time is")
        self.lines.append(line)
        self.inputs.append(inputs)
        self.outputs.append(outputs)
        self.times.append(time)
        self.prefixes.append([each if type(each) is int and abs(each) < 1 << 63 else _id_of(each) for each in prefix])


def _id_of(name: object) -> int:
    """A number is itself however it is written, and any other name is hashed."""
    if whole := re.fullmatch(r"(-?\d{1,18})(\.0*)?", str(name)):
        return int(whole[1])
    return int.from_bytes(hashlib.sha256(ascii(name).encode()).digest()[:7], "big")


def _read_csv(path: str) -> _Columns:
    with _tables.read(path, (*_INPUTS, *_OUTPUTS), MAX_BYTES) as table:
        inputs, outputs = table.require(*_INPUTS), table.require(*_OUTPUTS)
        times, prefixes = table.find(*_TIMES), table.find(_PREFIXES)
        columns = _Columns(path, table.names[inputs], None if times is None else table.names[times])
        for line, cells in table:
            if times is None and not columns.lines and (times := timestamps.first_among(cells)) is not None:
                columns.time_name = table.names[times]
            time = None if times is None else cells[times] if ":" in cells[times] else table.number(line, cells, times)
            ids = [] if prefixes is None else re.findall(r"[-\w.]+", cells[prefixes])
            columns.add(line, table.whole(line, cells, inputs), table.whole(line, cells, outputs), time, ids)
    return columns


def _records(path: str) -> Iterator[tuple[int, Any]]:
    """JSON Lines, or one JSON array, whose items are then counted as lines."""
    text = _files.read_text(path, MAX_BYTES)
    if text.lstrip().startswith("["):
        yield from enumerate(_files.read_json(path, MAX_BYTES), 1)
        return
    for line, record in enumerate(io.StringIO(text, newline=None), 1):
        try:
            if record.strip():
                yield line, json.loads(record)
        except (ValueError, RecursionError):
            raise InputError(f"{path}: line {line}: not a JSON object on one line") from None


def _read_json(path: str) -> _Columns:
    columns = _Columns(path)
    for line, record in _records(path):
        if not isinstance(record, dict):
            raise columns.error(line, "a request is a JSON object")
        fields = {_tables.key(name): value for name, value in record.items()}
        if not columns.lines:
            columns.input_name, output_name = (_first_of(fields, names, columns, line) for names in (_INPUTS, _OUTPUTS))
            dated = timestamps.first_among(list(map(str, fields.values())))
            columns.time_name = next(
                (name for name in _TIMES if name in fields), None if dated is None else list(fields)[dated]
            )
        inputs, outputs = (_number(fields, name, columns, line) for name in (columns.input_name, output_name))
        if not (inputs.is_integer() and outputs.is_integer()):
            raise columns.error(line, "lengths are whole numbers of tokens")
        time = fields.get(columns.time_name or "")
        if columns.time_name and not (isinstance(time, str) and ":" in time):
            time = _number(fields, columns.time_name, columns, line)
        ids = fields.get(_tables.key(_PREFIXES)) or []
        if not isinstance(ids, list):
            raise columns.error(line, f"{_PREFIXES} must be a list")
        columns.add(line, int(inputs), int(outputs), time, ids)
    return columns


def _first_of(fields: dict[str, Any], names: tuple[str, ...], columns: _Columns, line: int) -> str:
    for name in names:
        if _tables.key(name) in fields:
            return name
    raise columns.error(line, f"there is no key {' or '.join(map(repr, names))}")


def _number(fields: dict[str, Any], name: str, columns: _Columns, line: int) -> float:
    value = fields.get(_tables.key(name))
    try:
        if value is not None and not isinstance(value, bool) and math.isfinite(number := float(value)):
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    raise columns.error(line, f"{name} is missing" if value is None else f"{name}: {str(value)[:40]!r} is not a number")


def _unit_seconds(columns: _Columns, times: NDArray[np.float64], unit: str | None) -> float:
    """Of times that are plain numbers."""
    if unit := unit or _TIMES[_tables.key(columns.time_name or "")]:
        return _UNITS[unit]
    first, layout = times.min(), (_tables.key(columns.time_name or ""), _tables.key(columns.input_name))
    if first > 1e9:  # since 1970
        return next((seconds for seconds in _UNITS.values() if first * seconds < 1e11), 1)
    if layout == ("timestamp", "contexttokens") and 30_000 < first <= times.max() < min(first + 31, 70_000):
        return _DAY  # Azure's dates, after a spreadsheet has made numbers of them
    is_mooncake = layout == ("timestamp", "inputlength") and (any(columns.prefixes) or not (times % 1).any())
    if is_mooncake and not any(columns.prefixes):
        columns.doubt = "The trace's times were taken for milliseconds, as Mooncake's are; see --time-unit."
    return _UNITS["ms" if is_mooncake else "s"]


def _seconds(columns: _Columns, unit: str | None) -> NDArray[np.float64]:
    if isinstance(columns.times[0], str):
        times = timestamps.seconds_of(columns.times, lambda row, problem: columns.error(columns.lines[row], problem))
        scale = 1.0
    else:
        times = np.array(columns.times)
        scale = _unit_seconds(columns, times, unit)
    if (float(times.max()) - float(times.min())) * scale > _LONGEST_SECONDS:
        raise columns.error(columns.lines[int(times.argmax())], "this is over 30 years after the first request")
    # To a microsecond, so that every spelling of the same times gives the same run.
    rounded: NDArray[np.float64] = np.round((times - times.min()) * scale, 6)
    return rounded


def read_trace(path: str, time_unit: str | None = None) -> Trace:
    columns = _read_json(path) if is_json(path) else _read_csv(path)
    if not columns.lines:
        raise InputError(f"{path}: there is no request in it")
    inputs, outputs = np.array(columns.inputs), np.array(columns.outputs)
    seconds, order = None, np.arange(len(inputs))
    if columns.time_name is not None:
        seconds = _seconds(columns, time_unit)
        # Ties are broken by content, so that the order of the rows does not matter.
        order = np.lexsort((np.array([ids[-1] if ids else 0 for ids in columns.prefixes]), outputs, inputs, seconds))
        seconds = seconds[order]
    if not any(columns.prefixes):
        return Trace(inputs[order], outputs[order], seconds, doubt=columns.doubt)
    prefixes = [columns.prefixes[row] for row in order]
    ids = np.fromiter(itertools.chain.from_iterable(prefixes), np.int64)
    return Trace(inputs[order], outputs[order], seconds, ids, np.cumsum([0, *map(len, prefixes)]))


def trace_of(load: Load) -> Trace | None:
    return None if load.workload is None else read_trace(load.workload, load.time_unit)

"""Reads a trace: Azure's, Mooncake's, BurstGPT's, or any CSV or JSON Lines file with a request in each row."""

import array
import contextlib
import dataclasses
import hashlib
import io
import itertools
import json
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foothill import _serving_core
from foothill._io import reading, tables, timestamps
from foothill._io.errors import InputError
from foothill._io.units import counted
from foothill._serving.readers import trace_columns
from foothill._serving.readers.recognition import is_json
from foothill._serving.readers.trace_columns import UNITS, Roles
from foothill._serving.workload import MOST_REQUESTS, Load, Trace

MAX_BYTES = 512 << 20

_HEAD_ROWS = 1000  # that tell what the columns are
_LONGEST_SECONDS = 1e9
_MOONCAKE_TOKENS = 512  # of a hash id
_EPOCH_SECONDS = 1e9, 4e9  # from 2001 to 2096
# With a longer gap than this between requests, a bare number is more likely to be milliseconds than seconds.
_LONGEST_BARE_GAP = 10


@dataclasses.dataclass
class _Columns:
    path: str
    names: list[str]
    roles: Roles
    failures: int = 0
    lines: list[int] = dataclasses.field(default_factory=list)
    inputs: list[int] = dataclasses.field(default_factory=list)
    outputs: list[int] = dataclasses.field(default_factory=list)
    times: list[Any] = dataclasses.field(default_factory=list)
    prefixes: list[Sequence[int]] = dataclasses.field(default_factory=list)

    @property
    def time_name(self) -> str:
        return self.names[self.roles.time[-1]]

    def has(self, *names: str) -> bool:
        return set(map(tables.key, names)) <= set(map(tables.key, self.names))

    def error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self.path}: line {line}: {problem}")

    def add(self, line: int, inputs: int, outputs: int, time: float | str | None, prefix: list[Any]) -> None:
        if outputs == 0 <= inputs:
            self.failures += 1
            return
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
        ids = [each if type(each) is int and abs(each) < 1 << 63 else _id_of(each) for each in prefix]
        self.prefixes.append(array.array("q", ids) if ids else ())


def _id_of(name: object) -> int:
    """A number is itself however it is written, and any other name is hashed."""
    if whole := re.fullmatch(r"(-?\d{1,18})(\.0*)?", str(name)):
        return int(whole[1])
    return int.from_bytes(hashlib.sha256(ascii(name).encode()).digest()[:7], "big")


def _start(path: str, line: int, names: list[str], rows: list[list[str]], load: Load) -> _Columns:
    if not rows:
        raise InputError(f"{path}: there is no request in it")
    roles = trace_columns.roles_of(f"{path}: line {line}", names, rows, load.column or {}, load.takes_the_traces_times)
    return _Columns(path, names, roles)


def _read_csv(path: str, pieces: Iterator[str], load: Load) -> _Columns:
    chosen = [name for text in (load.column or {}).values() for name in text.split("+")]
    table = tables.parse(path, pieces, (*trace_columns.INPUTS, *trace_columns.OUTPUTS, *trace_columns.CAPS, *chosen))
    rows = iter(table)
    head = list(itertools.islice(rows, _HEAD_ROWS))
    columns = _start(path, table.header_line, table.names, [cells for _, cells in head], load)
    roles = columns.roles
    for line, cells in itertools.chain(head, rows):
        time: float | str | None = " ".join(cells[at].strip() for at in roles.time) if roles.time else None
        if isinstance(time, str) and ":" not in time:
            time = table.number(line, cells, roles.time[-1])
        ids = [] if roles.prefixes is None else re.findall(r"[-\w.]+", cells[roles.prefixes])
        columns.add(line, table.whole(line, cells, roles.input), table.whole(line, cells, roles.output), time, ids)
    return columns


def _lines_of(pieces: Iterable[str]) -> Iterator[str]:
    newlines, parts = io.IncrementalNewlineDecoder(None, translate=True), list[str]()
    for piece in pieces:
        *ends, rest = newlines.decode(piece).split("\n")
        for end in ends:
            yield "".join([*parts, end])
            parts.clear()
        parts.append(rest)
    yield "".join(parts)


def _records(path: str, pieces: Iterable[str], is_array: bool) -> Iterator[tuple[int, dict[str, Any]]]:
    """JSON Lines, or one JSON array, whose items are then counted as lines."""
    items = reading.parse_json("".join(pieces), path) if is_array else _lines_of(pieces)
    for line, record in enumerate(items, 1):
        if not is_array and not record.strip():
            continue
        try:
            record = record if is_array else json.loads(record)
        except (ValueError, RecursionError):
            raise InputError(f"{path}: line {line}: not a JSON object on one line") from None
        if not isinstance(record, dict):
            raise InputError(f"{path}: line {line}: a request is a JSON object")
        yield line, record


def _by_key(record: Mapping[str, Any]) -> dict[str, Any]:
    return {tables.key(name): value for name, value in record.items()}


def _read_json(path: str, records: Iterator[tuple[int, dict[str, Any]]], load: Load) -> _Columns:
    head = list(itertools.islice(records, _HEAD_ROWS))
    spellings = {tables.key(name): name for _, record in head for name in record}
    keys, rows = list(spellings), [_by_key(record) for _, record in head]
    cells = [["" if (value := row.get(key)) is None else str(value)[:80] for key in keys] for row in rows]
    columns = _start(path, 1, list(spellings.values()), cells, load)
    roles, late = columns.roles, set[str]()

    def number(line: int, fields: Mapping[str, Any], at: int) -> float:
        name, value = columns.names[at], fields.get(keys[at])
        try:
            if value is not None and not isinstance(value, bool) and math.isfinite(found := float(value)):
                return found
        except (TypeError, ValueError, OverflowError):
            pass
        raise columns.error(
            line, f"{name} is missing" if value is None else f"{name}: {str(value)[:40]!r} is not a number"
        )

    for line, record in itertools.chain(head, records):
        fields = _by_key(record)
        late |= fields.keys() - spellings.keys()
        inputs, outputs = number(line, fields, roles.input), number(line, fields, roles.output)
        if not (inputs.is_integer() and outputs.is_integer()):
            raise columns.error(line, "lengths are whole numbers of tokens")
        time: float | str | None = " ".join(str(fields.get(keys[at])) for at in roles.time) if roles.time else None
        if isinstance(time, str) and ":" not in time:
            time = number(line, fields, roles.time[-1])
        ids = fields.get(tables.key(trace_columns.PREFIXES)) or []
        if not isinstance(ids, list):
            raise columns.error(line, f"{trace_columns.PREFIXES} must be a list")
        columns.add(line, int(inputs), int(outputs), time, ids)
    if late := late - {tables.key(trace_columns.PREFIXES)}:
        roles.notes.append(f"These keys, which only later requests have, are not used: {', '.join(sorted(late)[:20])}.")
    return columns


def _tokens_of_an_id(columns: _Columns) -> int:
    """A prompt has an id for each block, with or without a last one that is not full."""
    counts = np.array([len(ids) for ids in columns.prefixes])
    lengths, counts = np.array(columns.inputs)[counts > 0], counts[counts > 0]
    for rounded in (np.ceil, np.floor):
        sizes = [1 << power for power in range(17) if (rounded(lengths / (1 << power)) == counts).all()]
        if _MOONCAKE_TOKENS in sizes or len(sizes) == 1:
            return _MOONCAKE_TOKENS if _MOONCAKE_TOKENS in sizes else sizes[0]
    if (counts > np.ceil(lengths / _MOONCAKE_TOKENS) + 1).any():
        raise InputError(f"{columns.path}: the lengths do not tell the tokens of a hash id; give --hash-tokens")
    columns.roles.notes.append(
        f"Hash ids cover only a part of each prompt, and are taken for {_MOONCAKE_TOKENS} tokens; see --hash-tokens."
    )
    return _MOONCAKE_TOKENS


def _chained(prefixes: list[Sequence[int]]) -> NDArray[np.int64]:
    """Some traces hash each block by itself. After another prefix, the same id is another block."""
    parents: dict[int, int | None] = {}
    ids = array.array("q")
    for prefix in prefixes:
        parent = None
        for each in prefix:
            parent = each if parents.setdefault(each, parent) == parent else _id_of((parent, each))
            ids.append(parent)
    return np.array(ids, np.int64)


def _unit_of(columns: _Columns, times: NDArray[np.float64], id_tokens: int | None) -> str:
    """Of times that are plain numbers."""
    name, first, span = columns.time_name, float(times.min()), float(times.max() - times.min())
    gap, is_whole = span / max(len(times) - 1, 1), not (times % 1).any()

    def refusal(readings: str) -> InputError:
        return InputError(f"{columns.path}: the numbers in {name!r} could be {readings}; give --time-unit")

    if unit := trace_columns.unit_in(name):
        return unit
    if not span:
        return "s"
    if first > _EPOCH_SECONDS[0]:
        units = [unit for unit, seconds in UNITS.items() if _EPOCH_SECONDS[0] < first * seconds < _EPOCH_SECONDS[1]]
        if not units or timestamps.from_digits(times * 100):
            raise refusal("in any unit, or dates")
        return units[0]
    if 30_000 < first < 70_000 and span < 31 and not is_whole:
        raise refusal("seconds, or a spreadsheet's days")
    is_bailians = id_tokens not in (None, _MOONCAKE_TOKENS) and (columns.has("turn") or not is_whole)
    if is_bailians or columns.has("Timestamp", "Request tokens", "Response tokens"):  # or BurstGPT's
        return "s"
    if columns.has("timestamp", "input_length") and id_tokens == _MOONCAKE_TOKENS and is_whole:
        if gap > _LONGEST_BARE_GAP:
            return "ms"
    elif gap <= _LONGEST_BARE_GAP * (10 if span < 1000 else 1):  # as milliseconds, all would be within a second
        columns.roles.notes.append(f"{name} names no unit, and is taken for seconds; see --time-unit.")
        return "s"
    raise refusal("seconds or milliseconds")


def _seconds(columns: _Columns, load: Load, id_tokens: int | None) -> NDArray[np.float64]:
    moments, scale = columns.times, 1.0
    if not isinstance(moments[0], str):
        times = np.array(moments)
        steps, is_chosen = np.diff(times), "time" in (load.column or {})
        if trace_columns.is_vague(columns.time_name) and not is_chosen and (steps < 0).any() and (steps > 0).any():
            problem = f"{columns.time_name!r} is in no order, so it may be how long the requests took"
            raise InputError(
                f"{columns.path}: {problem}; give --column time={columns.time_name}, or --column time=none"
            )
        moments = [] if load.time_unit else timestamps.from_digits(times)
        if not moments:
            scale = UNITS[load.time_unit or _unit_of(columns, times, id_tokens)]
    if moments:
        times = timestamps.seconds_of(moments, lambda row, problem: columns.error(columns.lines[row], problem))
    if (float(times.max()) - float(times.min())) * scale > _LONGEST_SECONDS:
        raise columns.error(columns.lines[int(times.argmax())], "this is over 30 years after the first request")
    # To a microsecond, so that every spelling of the same times gives the same run.
    rounded: NDArray[np.float64] = np.round((times - times.min()) * scale, 6)
    return rounded


def _start_of(path: str) -> str:
    """Of a file of any size, since ShareGPT's is over the limit. A pipe is left unread."""
    with contextlib.suppress(InputError):
        if os.path.isfile(path):
            return next(reading.text_in(path, os.path.getsize(path) + MAX_BYTES), "")
    return ""


def _read(path: str, load: Load) -> _Columns:
    trace_columns.refuse_other_kinds(path, _start_of(path))
    pieces = reading.text_in(path, MAX_BYTES)  # once, as it may be a pipe
    first = next(pieces, "")
    whole = itertools.chain([first], pieces)
    if not is_json(first):
        return _read_csv(path, whole, load)
    return _read_json(path, _records(path, whole, first.lstrip().startswith("[")), load)


def trace_of(load: Load) -> Trace | None:
    if load.workload is None:
        return None
    columns = _read(load.workload, load)
    if not columns.lines:
        raise InputError(f"{load.workload}: there is no request in it that has an answer")
    notes = columns.roles.notes
    if columns.failures:
        notes.append(f"Left out {counted(columns.failures, 'request')} of the trace with no output token, as failed.")
    id_tokens = (load.hash_tokens or _tokens_of_an_id(columns)) if any(columns.prefixes) else None
    inputs, outputs = np.array(columns.inputs), np.array(columns.outputs)
    seconds, order = None, np.arange(len(inputs))
    if columns.roles.time:
        seconds = _seconds(columns, load, id_tokens)
        # Ties are broken by content, so that the order of the rows does not matter.
        order = np.lexsort((np.array([ids[-1] if ids else 0 for ids in columns.prefixes]), outputs, inputs, seconds))
        seconds = seconds[order]
    trace = Trace(inputs[order], outputs[order], seconds, notes=tuple(notes))
    if id_tokens is None:
        return trace
    prefixes = [columns.prefixes[row] for row in order]
    starts = np.cumsum([0, *map(len, prefixes)])
    return dataclasses.replace(trace, prefix_ids=_chained(prefixes), prefix_starts=starts, prefix_unit=id_tokens)

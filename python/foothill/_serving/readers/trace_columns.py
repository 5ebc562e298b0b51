"""Tells which of a trace's columns hold the lengths and the arrivals, or refuses where that cannot be told."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any

from foothill._io import tables, timestamps
from foothill._io.errors import InputError

INPUTS = (
    *("input_length", "ContextTokens", "input_len", "input_tokens", "prompt_tokens", "prompt_len", "prompt_length"),
    *("num_prefill_tokens", "num_prompt_tokens", "request_tokens", "input", "isl"),
)
OUTPUTS = (
    *("output_length", "GeneratedTokens", "output_len", "output_tokens", "completion_tokens", "num_decode_tokens"),
    *("num_output_tokens", "response_tokens", "response_length", "output", "osl"),
)
CAPS = ("max_tokens", "max_new_tokens", "max_completion_tokens", "max_output_tokens")
PREFIXES = "hash_ids"
UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "d": 86_400.0}

_TEXTS = ("conversations", "conversation", "messages")
_FOR_TEXT = "count them with the model's tokenizer, or give --input-len, --output-len and --length-spread"
_SHAREGPT = re.compile(r'\s*\[\s*\{\s*"id":[^,{}]*,\s*"conversations":(?!.*"(input|prompt)_(len|tokens))', re.DOTALL)
# Its files of rates have no header, and those of lengths have a distribution for each span of time.
_SERVEGEN = re.compile(r'(?m)^\d+(,[\d.e+-]+){2},(Gamma|Weibull),|\A\s*\{\s*"\d+":\s*\{\s*"\w+_tokens":\s*"?\{')
_SUFFIXES = {"": None, "sec": "s", "secs": "s", "seconds": "s", **{unit: unit for unit in ("s", "ms", "us", "ns")}}
_ARRIVALS = ("timestamp", "arrival_time", "arrival", "arrived_at", "start_time", "datetime", "created_at", "ts")
_TIMES = ("time", "t")  # or of how long a request took
_UNIT_OF = {tables.key(name + suffix): unit for name in _ARRIVALS + _TIMES for suffix, unit in _SUFFIXES.items()}
_VAGUE = {tables.key(name + suffix) for name in _TIMES for suffix in _SUFFIXES}
_LIKE_A_TIME = re.compile(
    r"time|stamp|arriv|offset|date|epoch|start|sent|submit|created|received|delay|时间|日期|(?<!m)at$"
)
_LIKE_A_LATENCY = re.compile(r"latency|duration|elapsed|response|ttft|tpot|e2e|first|total")
_LIKE_AN_ANSWER = re.compile(r"out|gen|complet|respon|answer|reply|decode")


@dataclasses.dataclass(frozen=True)
class Roles:
    """Positions among the columns."""

    input: int
    output: int
    time: list[int]  # none; one; or that of the date, and that of the time of day
    prefixes: int | None
    notes: list[str]


def refuse_other_kinds(path: str, start: str) -> None:
    if _SHAREGPT.match(start):
        raise InputError(f"{path}: it has ShareGPT's texts, and not their tokens; {_FOR_TEXT} 1.1")
    if _SERVEGEN.search(start):
        advice = "let ServeGen generate a workload from them, and give that CSV file"
        raise InputError(f"{path}: it has ServeGen's rates or distributions, and no requests; {advice}")


def unit_in(name: str) -> str | None:
    words = re.split(r"[\W_]+", name.lower().strip("()[] "))
    return _UNIT_OF.get(tables.key(name)) or (_SUFFIXES.get(words[-1]) if len(words) > 1 else None)


def is_vague(name: str) -> bool:
    return tables.key(name) in _VAGUE


def _is_number(cell: str) -> bool:
    return re.fullmatch(r"[-+]?[\d.,\s']*\d([eE][-+]?\d+)?\.?", cell.strip()) is not None


class _Header:
    def __init__(self, where: str, names: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        self.where, self.names = where, names
        self.keys = list(map(tables.key, names))
        self.cells = [[row[at].strip() for row in rows] for at in range(len(names))]
        self.firsts = [next(filter(None, cells), "") for cells in self.cells]

    def refusal(self, problem: str, role: str) -> InputError:
        none = ", or --column time=none" * (role == "time")
        return InputError(f"{self.where}: {problem}; say which column it is with --column {role}=NAME{none}")

    def listed(self, columns: Sequence[int], word: str = "and") -> str:
        return f" {word} ".join(repr(self.names[at][:40]) for at in columns[:6])

    def named(self, names: Sequence[str]) -> list[int]:
        return [at for name in names for at, key in enumerate(self.keys) if key == tables.key(name)]

    def single(self, columns: list[int], role: str, what: str) -> int:
        if any(self.cells[at] != self.cells[columns[0]] for at in columns):
            raise self.refusal(f"{self.listed(columns)} differ, and each could be {what}", role)
        return columns[0]

    def chosen(self, role: str, name: str) -> int:
        if not (columns := self.named([name])):
            raise InputError(f"--column {role}={name}: {self.where}: there is no column of that name")
        return self.single(columns, role, f"the {role}")

    def length(self, role: str, names: Sequence[str]) -> int | None:
        columns = self.named(names)
        counts = [at for at in columns if _is_number(self.firsts[at])]  # `input` may be the prompt itself
        return self.single(counts or columns[:1], role, f"the {role} tokens") if columns else None

    def times(self, taken: Sequence[int], notes: list[str]) -> list[int]:
        free = [at for at in range(len(self.names)) if at not in taken]
        kinds = {at: timestamps.kind_of(self.firsts[at]) for at in free}
        dates, clocks, moments = ([at for at in free if kinds[at] == kind] for kind in ("date", "clock", "moment"))
        dates += [at for at in free if self.keys[at] in ("date", "day") and at not in dates + moments]
        named = [at for at in free if self.keys[at] in _UNIT_OF and at not in dates]
        sure = [at for at in named if not is_vague(self.names[at])]
        if columns := sure or moments or clocks or named:
            column = self.single(columns, "time", "the arrivals")
            if column in clocks and dates:
                return [self.single(dates, "time", "the date"), column]
            others = [] if sure or column in moments else self._like_times(free, column)
            return [self.single([column, *others], "time", "the arrivals")]
        unsure = dates or self._like_times(free, None)
        if len(unsure) == 1 and not dates and self._rises(unsure[0]):
            notes.append(f"The trace's {self.names[unsure[0]][:40]} is taken for its arrivals; see --column.")
            return unsure
        if unsure:
            raise self.refusal(f"{self.listed(unsure, 'or')} may be the arrivals, which decide the load", "time")
        return []

    def _rises(self, column: int) -> bool:
        try:
            values = list(map(float, self.cells[column]))
        except ValueError:
            return False
        return len(set(values)) > 2 and values == sorted(values)

    def _like_times(self, free: Sequence[int], other: int | None) -> list[int]:
        alike = (at for at in free if _LIKE_A_TIME.search(self.keys[at]) and not _LIKE_A_LATENCY.search(self.keys[at]))
        return [at for at in alike if at != other and self.firsts[at][:1].isdigit()]


def roles_of(
    where: str, names: Sequence[str], rows: Sequence[Sequence[str]], chosen: Mapping[Any, str], needs_times: bool
) -> Roles:
    """`rows` are the first ones, and `chosen` is what the user says."""
    header, notes = _Header(where, names, rows), []
    inputs, outputs = (
        header.chosen(role, chosen[role]) if role in chosen else header.length(role, known)
        for role, known in (("input", INPUTS), ("output", OUTPUTS))
    )
    if outputs is None and (outputs := header.length("output", CAPS)) is not None:
        alike = (at for at, key in enumerate(header.keys) if at != outputs and _LIKE_AN_ANSWER.search(key))
        if others := [at for at in alike if _is_number(header.firsts[at])]:
            raise header.refusal(f"{names[outputs]!r} is only a cap, and {header.listed(others)} may be more", "output")
        notes.append(f"The trace has only the cap {names[outputs]}, so every answer is taken to reach it.")
    if inputs is None or outputs is None:
        if header.named(_TEXTS) and inputs is None:
            raise InputError(f"{where}: it has text, and no column such as 'input_length' with its tokens; {_FOR_TEXT}")
        role, known = ("input", INPUTS) if inputs is None else ("output", OUTPUTS)
        problem = f"there is no column {known[0]!r} or the like, with a request's {role} tokens as a number"
        raise header.refusal(problem, role)
    prefixes = next(iter(header.named([PREFIXES])), None)
    used = [inputs, outputs, *([] if prefixes is None else [prefixes])]
    if chosen.get("time", "").lower() == "none" or not needs_times:
        times = []
    elif "time" in chosen:
        times = [header.chosen("time", name) for name in chosen["time"].split("+", 1)]
    else:
        times = header.times(used, notes)
    spared = {*used, *times, *(at for at, key in enumerate(header.keys) if key in _UNIT_OF and not needs_times)}
    if unused := [name[:40] for at, name in enumerate(names) if name and at not in spared]:
        notes.append(f"These columns of the trace are not used: {', '.join(unused[:20])}.")
    return Roles(inputs, outputs, times, prefixes, notes)

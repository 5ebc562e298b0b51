"""Reads a CSV table of measured runs, one to a row."""

import math
import re
from collections.abc import Iterator
from typing import Any

from foothill import _tables
from foothill._errors import InputError
from foothill._serving import engines
from foothill._serving.runs import COLUMNS, Context, Run, Setup, setup_of
from foothill._serving.settings import ONLY_FOR, PREFILL_PREFIX, Settings, make_settings
from foothill._serving.workload import MOST_REQUESTS, Load, make_load, make_requests

MAX_BYTES = 16 << 20
MOST_RUNS = 10_000
MARKS = (*COLUMNS, "input_len", "output_len")

_COUNTS = {
    **{name: name for name in ("tp", "dp", "ep", "pp", "replicas", "max_model_len", "max_num_seqs", "draft_tokens")},
    "max_batched_tokens": "max_num_batched_tokens",
    "max_prefill_batch": "max_prefill_batch_size",
}
_TEXTS = ("engine", "engine_version", "quant", "kv_quant")
# A published run that names no version is taken to be from before full graphs became the default.
_UNSTATED_VLLM = "0.13"
# Where only the means are known: the standard deviation over the mean.
_SPREADS = {"fixed": 0.0, "approx": 0.1, "mean": 0.5}
_CHAT_SPREAD = 1.1  # ShareGPT's lengths
_FASTEST_TOKEN_SECONDS = 0.005  # to bound how many requests a closed loop can send in a window


class _Row:
    def __init__(self, table: _tables.Table, line: int, cells: list[str]) -> None:
        self._table, self._line, self._cells = table, line, cells

    def text(self, name: str) -> str:
        column = self._table.find(name)
        text = "" if column is None else self._cells[column].strip()
        return "" if text.lower() in ("-", "n/a", "na", "null", "nan") else text

    def number(self, name: str) -> float | None:
        return self._table.number(self._line, self._cells, self._table.require(name)) if self.text(name) else None

    def count(self, name: str) -> int | None:
        return self._table.whole(self._line, self._cells, self._table.require(name)) if self.text(name) else None


def read_runs(path: str, context: Context) -> Iterator[Run]:
    with _tables.read(path, MARKS, MAX_BYTES) as table:
        table.require("input_len")
        table.require("output_len")
        for index, (line, cells) in enumerate(table):
            if index == MOST_RUNS:
                raise table.error(line, f"a table may have at most {MOST_RUNS:,} runs")
            row = _Row(table, line, cells)
            measured = {column: row.number(column) for column in COLUMNS}
            if negative := [column for column, value in measured.items() if value is not None and value < 0]:
                raise table.error(line, f"{negative[0]} is negative")
            try:
                setup, reason = _setup(path, row, context), None
            except InputError as error:
                setup, reason = None, str(error).removeprefix(f"{path}: line {line}: ")
            yield Run(path, line, row.text("id") or f"line {line}", row.text("group") or "all", measured, setup, reason)


def _setup(path: str, row: _Row, context: Context) -> Setup:
    simulator = context.simulator(path, row.text("model"), row.text("hardware"), row.number("npu_mem_gb"))
    requests = make_requests(_load(row))
    values = context.given.values | {name: value for name, value in _settings(row).items() if value is not None}
    is_mindie = str(values.get("engine")).lower().startswith("mindie")
    unused = set(ONLY_FOR["vllm" if is_mindie else "mindie"])
    unused |= set() if simulator.model.architecture.moe_layers else {"ep"}
    values = {name: value for name, value in values.items() if name.removeprefix(PREFILL_PREFIX) not in unused}
    if row.text("engine") and not is_mindie:
        values.setdefault("engine_version", _UNSTATED_VLLM)
    # A table has no column for the captured sizes, and who publishes a run has seen to it that the batch has one.
    if not is_mindie and not values.get("graph_sizes"):
        limits = make_settings(values)
        if limits.max_num_seqs:
            values["graph_sizes"] = engines.sizes_with_a_full_batch(limits)
    # The requests were served, so the real limit was no lower.
    if requests.longest > (values.get("max_model_len") or simulator.model.architecture.max_positions):
        values["max_model_len"] = requests.longest
    return setup_of(simulator, values | _rest_of_the_cards(make_settings(values), row), requests)


def _rest_of_the_cards(settings: Settings, row: _Row) -> dict[str, int]:
    cards = row.count("cards")
    if not cards or settings.prefill or cards % settings.cards:
        return {}
    if row.text("tp") or settings.tp > 1:
        return {"replicas": cards // settings.instance_cards}
    return {"tp": cards // settings.cards}


def _graph_mode(text: str) -> str | None:
    """None is the release's default."""
    plain = _tables.key(text)
    spellings = {"decodeonly": "full_decode_only", "fulland": "full_and_piecewise", "piecewise": "piecewise"}
    spellings |= {"eager": "none", "none": "none", "torchair": "full_decode_only", "full": "full"}
    return next((mode for spelling, mode in spellings.items() if spelling in plain), None)


def _settings(row: _Row) -> dict[str, Any]:
    values: dict[str, Any] = {name: row.count(column) for column, name in _COUNTS.items()}
    values |= {name: row.text(name) or None for name in _TEXTS}
    if scheme := re.match(r"w[48]a(8|16)", row.text("quant").lower()):
        values["quant"] = scheme[0]
    values["memory_fraction"] = row.number("mem_fraction")
    values["prefix_cache"] = row.text("prefix_cache") or None
    # As in "P piecewise; D full_decode_only".
    modes = dict(re.findall(r"\b([PD])\b\W*([^;,]*)", row.text("exec_mode").upper()))
    values["graph_mode"] = _graph_mode(modes.get("D", row.text("exec_mode")))
    if row.text("pd").lower() not in ("", "no", "none", "off"):
        prefill, decode = (_pool(row.text("pd"), role, values) for role in "PD")
        prefill["graph_mode"] = _graph_mode(modes["P"]) if "P" in modes else values["graph_mode"]
        values |= decode | {PREFILL_PREFIX + name: value for name, value in prefill.items()}
    return values


def _pool(text: str, role: str, row_values: dict[str, Any]) -> dict[str, Any]:
    """From a split such as "2P(dp2 tp8)+1D(dp32 tp1)"."""
    found = re.search(rf"(?<!\d)(\d{{1,4}}) ?{role}(?![a-z]) ?(?:\(([^)]*)\))?", text, re.IGNORECASE)
    if found is None:
        raise InputError(f"pd: {text[:60]!r} is not a split such as 1P(tp4)+1D(tp4)")
    sizes = {name: int(size) for name, size in re.findall(r"([tdep]p)\W?(\d{1,4})", (found[2] or "").lower())}
    if not sizes:
        return {name: row_values[name] for name in ("tp", "dp", "ep")} | {"replicas": int(found[1])}
    sizes = {"tp": 1, "dp": 1} | sizes
    sizes.setdefault("ep", sizes["tp"] * sizes["dp"] if (row_values["ep"] or 1) > 1 else 1)
    return sizes | {"replicas": int(found[1])}


def _load(row: _Row) -> Load:
    arrival = row.text("arrival").lower()
    rate = None if arrival in ("burst", "closed") or row.text("rate_rps").lower() == "inf" else row.number("rate_rps")
    if arrival not in ("", "constant", "poisson", "closed", "burst"):
        raise InputError(f"arrival: {arrival[:40]!r} is not constant, poisson, closed or burst")
    concurrency, window, requests = row.count("concurrency"), row.number("window_s"), row.count("num_requests")
    if arrival == "closed" and not concurrency:
        raise InputError("a closed loop needs its concurrency")
    if requests is None and concurrency and not rate:
        turns = (window or 0) / (_FASTEST_TOKEN_SECONDS * max(row.number("output_len") or 1, 16))
        requests = min(concurrency * max(math.ceil(turns), 4), MOST_REQUESTS)
    kind = row.text("length_kind").lower()
    is_chat = kind == "mean" and "sharegpt" in row.text("workload").lower()
    values = {
        "input_len": row.number("input_len"),
        "output_len": row.number("output_len"),
        "length_spread": _CHAT_SPREAD if is_chat else _SPREADS.get(kind, 0),
        "arrival": arrival if rate and arrival else None,
    }
    return make_load(values | {"rate": rate, "concurrency": concurrency, "window": window, "requests": requests})

"""Reads a CSV table of measured runs, one to a row."""

import dataclasses
import difflib
import itertools
import re
from collections.abc import Iterator
from typing import Any

from foothill._io import tables
from foothill._io.errors import InputError
from foothill._llm.schemes import scheme_in
from foothill._serving import engines, graphs
from foothill._serving.readers.context import Context
from foothill._serving.runs import COLUMNS, MOST_RUNS, Figures, Run, Setup, check_all_at_once, setup_of
from foothill._serving.settings import make_settings, scaled_count, unused_by, with_prefill
from foothill._serving.workload import MOST_REQUESTS, TURNS, Load, Requests, make_load, make_requests

MAX_BYTES = 16 << 20
MARKS = (*COLUMNS, "input_len", "output_len")

_COUNTS = {
    **{name: name for name in ("tp", "dp", "pp", "replicas", "max_model_len", "max_num_seqs", "draft_tokens")},
    "max_batched_tokens": "max_num_batched_tokens",
    "max_prefill_batch": "max_prefill_batch_size",
}
# Other names of a column: the benchmark's, the engine's and foothill's own flags.
_ALSO = {
    **{column: (name,) for column, name in (COLUMNS | _COUNTS).items()},
    **{f"{kind[0]}p": (f"{kind}_parallel_size", f"{kind[0]}p_size") for kind in ("tensor", "data", "pipeline")},
    "concurrency": ("max_concurrency",),
    "rate_rps": ("request_rate", "rate", "qps", "rps"),
    "num_requests": ("num_prompts", "requests"),
    "window_s": ("window",),
    "mem_fraction": ("gpu_memory_utilization", "memory_fraction"),
    "exec_mode": ("graph_mode", "cudagraph_mode"),
    "hardware": ("device", "chip"),
    "quant": ("quantization",),
}
_OTHER_COLUMNS = (
    *(
        "id",
        "group",
        "model",
        "npu_mem_gb",
        "cards",
        "engine",
        "engine_version",
        "kv_quant",
        "ep",
        "pd",
        "prefix_cache",
    ),
    *("length_kind", "workload", "input_len", "output_len", "prefix_len", "warm_prefix", "arrival"),
)
_UNSTATED = {"", "na", "null", "nan", "unknown", "unstated", "notstated", "default", "auto"}
_UNITS = {"ms": "ms", "s": "s", "gb": "gi?b?"}
_OFF = {"no", "none", "off", "false", "disabled", "0", "colocated", "aggregated", "mixed"}
_ON = {"yes", "on", "true", "enabled"}
# Each by a part of how it is written; the first that is found counts.
_GRAPH_MODES = {
    **dict.fromkeys(("decodeonly", "torchair"), "full_decode_only"),
    "fulland": "full_and_piecewise",
    "piecewise": "piecewise",
    **dict.fromkeys(("eager", "none"), "none"),
    "full": "full",
}
_ARRIVALS = {
    **dict.fromkeys(("closed", "concurren"), "closed"),
    **dict.fromkeys(("burst", "offline", "inf"), "burst"),
    **dict.fromkeys(("constant", "fixed", "uniform"), "constant"),
    "poisson": "poisson",
}
_SIDE = re.compile(r"(?:^|[;,/+])\s*(p|d|prefill|decode)[\s:=]+([^;,/]*)", re.IGNORECASE)
_SPLIT_PART = re.compile(
    r"(?P<name>[tdep]p)\W?(?P<size>\d{1,4})|"
    r"(?:(?P<count>\d{1,4}) ?x? ?|(?<![a-z]))(?P<role>prefill|decode|p|d)(?![a-z])"
)
_DRAFTS = re.compile(r"(mtp|eagle3?|dflash|ngram)\W*(?:k\W*)?(\d{0,2})")
# What `exec_mode` may say besides: the engine's own way, which is its default.
_PLAIN_WORDS = re.compile(r"atb|aclgraph|cudagraph|graph|mode|enforce|default|with|and|[\W_]")
# Where only the means are known: the standard deviation over the mean.
_SPREADS = {"fixed": 0.0, "approx": 0.1, "mean": 0.5}
_CHAT_SPREAD = 1.1  # ShareGPT's lengths
_USUAL_RELEASE = "0.18"


def _column(table: tables.Table, name: str) -> int | None:
    columns = {column for each in (name, *_ALSO.get(name, ())) if (column := table.find(each)) is not None}
    if len(columns) > 1:
        raise table.error(table.header_line, f"{' and '.join(table.names[at] for at in columns)} are the same column")
    return next(iter(columns), None)


def _unknown_columns(table: tables.Table) -> list[int]:
    """One that is nearly the name of a missing column is refused."""
    missing = {tables.key(name): name for name in (*_ALSO, *_OTHER_COLUMNS) if _column(table, name) is None}
    for at in table.unasked():
        name = table.names[at]
        for near in difflib.get_close_matches(tables.key(name), missing, n=1, cutoff=0.85):
            if missing[near] not in COLUMNS:
                raise table.error(table.header_line, f"the column {name!r} is not understood; is it {missing[near]}?")
    return table.unasked()


@dataclasses.dataclass
class _Row:
    table: tables.Table
    line: int
    cells: list[str]

    def text(self, name: str) -> str:
        column = _column(self.table, name)
        text = "" if column is None else self.cells[column].strip()
        return "" if tables.key(text) in _UNSTATED else text

    def word(self, name: str) -> str:
        return tables.key(self.text(name))

    def _figure(self, name: str) -> tuple[int, list[str], int]:
        """As the table takes it. "~8k" is 8000, and the column's unit may be repeated."""
        column = self.table.require(name, *_ALSO.get(name, ()))
        unit = _UNITS.get(name.rpartition("_")[2], "")
        bare = re.sub(rf"(?i)^[~\N{{ALMOST EQUAL TO}}] ?|(?<=\d) ?{unit}$", "", self.text(name))
        return self.line, [*self.cells[:column], str(scaled_count(bare))], column

    def number(self, name: str) -> float | None:
        return self.table.number(*self._figure(name)) if self.text(name) else None

    def count(self, name: str) -> int | None:
        """A zero, as in the benchmarks, sets no limit."""
        return (self.table.whole(*self._figure(name)) or None) if self.word(name) not in ("", "inf", *_OFF) else None

    def side(self, role: str) -> "_Row":
        """With the part for `role` of each cell such as "P piecewise; D full_decode_only"."""
        parts = [{side[0].lower(): part for side, part in _SIDE.findall(cell)} for cell in self.cells]
        cells = [each[role] if len(each) == 2 else cell for each, cell in zip(parts, self.cells, strict=True)]
        return dataclasses.replace(self, cells=cells)


def read_runs(path: str, context: Context) -> Iterator[Run]:
    with tables.read(path, MARKS, MAX_BYTES) as table:
        table.require("input_len")
        table.require("output_len")
        rows = [_Row(table, *each) for each in itertools.islice(table, MOST_RUNS + 1)]
    if len(rows) > MOST_RUNS:
        raise table.error(rows[-1].line, f"a table may have at most {MOST_RUNS:,} runs")
    unknown = [table.names[at][:40] for at in _unknown_columns(table)]
    for row in rows:
        notes = [f"These columns of {path} are not understood: {', '.join(unknown[:20])}."] if unknown else []
        measured = {column: row.number(column) for column in COLUMNS}
        if negative := [column for column, value in measured.items() if value is not None and value < 0]:
            raise table.error(row.line, f"{negative[0]} is negative")
        try:
            setup, reason = _setup(path, row, context, measured, notes), None
        except InputError as error:
            setup, reason = None, str(error).removeprefix(f"{path}: line {row.line}: ")
        name = row.text("id") or f"line {row.line}"
        yield Run(path, row.line, name, row.text("group") or "all", measured, setup, reason, notes)


def _check_load(row: _Row, measured: Figures, requests: Requests) -> None:
    """Of a row that names none, and so says that all was sent at once."""
    if figures := [
        row.table.names[at] for at in row.table.unasked() if row.cells[at].strip().replace(".", "").isdecimal()
    ]:
        raise InputError(f"it has no concurrency, rate_rps or arrival, and {figures[0]!r} is not understood; add one")
    if row.text("num_requests"):
        check_all_at_once(measured, requests, "add a column concurrency, rate_rps or arrival", needs_proof=False)


def _setup(path: str, row: _Row, context: Context, measured: Figures, notes: list[str]) -> Setup:
    """Adds to the notes."""
    simulator = context.simulator(path, row.text("model"), row.text("hardware"), row.number("npu_mem_gb"))
    architecture, requests = simulator.model.architecture, make_requests(_load(row, context))
    if not (requests.load.concurrency or row.text("rate_rps") or context.rate or row.text("arrival")):
        _check_load(row, measured, requests)
    split = _split(row.text("pd")) if row.word("pd") not in ("", *_OFF) else None

    def pool(role: str) -> dict[str, Any]:
        values = context.given.values | _settings(row.side(role), split[role] if split else {})
        engine = make_settings({"engine": values.get("engine")}, "").engine
        unused = {*unused_by(engine), *(() if architecture.moe_layers else ["ep"])}
        if left := sorted(name for name in unused & values.keys() if values[name] != 1):
            notes.append(f"Where a run's engine or model has no {' or '.join(left)}, that is left out.")
        values = {name: value for name, value in values.items() if name not in unused}
        if not values.get("engine_version"):
            values |= _for_an_unknown_release(row, simulator.as_measured(values), engine, notes)
        # A table has no column for the captured sizes. Who chooses a mode sees to it that the batch has a graph.
        settings = make_settings(values, "")
        has_chosen = settings.graph_mode not in (None, engines.release_of(settings).graph_mode)
        if has_chosen and settings.max_num_seqs and not settings.graph_sizes:
            values["graph_sizes"] = graphs.sizes_with_a_full_batch(settings)
        # The requests were served, so the real limit was no lower.
        if requests.longest > (settings.max_model_len or architecture.max_positions):
            values["max_model_len"] = requests.longest
        return values

    values = pool("d")
    if split:
        values = with_prefill(values, pool("p"))
        values["kv_transfer"] = "push" if re.search("push|layerwise", row.word("pd")) else "pull"
    cards, is_dual = row.count("cards"), simulator.costs.chip.series == "A3"  # whose card is two devices
    if cards and is_dual and 2 * cards == make_settings(values, "").cards:
        cards *= 2
    return setup_of(simulator, values | _for_the_cards(values, cards), requests)


def _for_an_unknown_release(row: _Row, values: dict[str, Any], engine: str, notes: list[str]) -> dict[str, str]:
    """A table that leaves a release empty reports on others' runs, and most of those had piecewise graphs."""
    is_open = engine == "vllm" and not (values.get("engine_version") or values.get("graph_mode"))
    if is_open and _column(row.table, "engine_version") is not None:
        notes.append(f"Runs whose engine_version and exec_mode are left open are taken for vLLM {_USUAL_RELEASE}.")
        return {"engine_version": _USUAL_RELEASE}
    notes.append("Runs without an engine_version are taken for the calibrated release, or else the newest.")
    return {}


def _for_the_cards(values: dict[str, Any], cards: int | None) -> dict[str, int]:
    """The changes with which a layout takes as many cards as the run had."""
    settings = make_settings(values, "")
    if not cards or cards == settings.cards:
        return {"tp": settings.tp} if cards else {}
    prefixes = list(zip(["", "prefill."], reversed(settings.pools), strict=False))
    if cards % settings.cards == 0:
        name = "replicas" if "tp" in values else "tp"
        return {prefix + name: getattr(pool, name) * cards // settings.cards for prefix, pool in prefixes}
    # A split's counts may be of servers, several of which make one instance.
    for counts in itertools.product(*({pool.replicas, 1} for _, pool in prefixes)):
        if sum(count * pool.instance_cards for count, (_, pool) in zip(counts, prefixes, strict=True)) == cards:
            return {prefix + "replicas": count for count, (prefix, _) in zip(counts, prefixes, strict=True)}
    raise InputError(f"cards is {cards}, but {settings.layout_label()} takes {settings.cards}")


def _split(text: str) -> dict[str, dict[str, int]]:
    """The sizes of each side, from such as "2P(dp2 tp8)+1D(dp32 tp1)", "1P1D" or "P: tp8; D: dp4 tp2"."""
    sides: dict[str, dict[str, int]] = {}
    current: dict[str, int] = {}
    for part in _SPLIT_PART.finditer(text.lower().replace("\N{MULTIPLICATION SIGN}", "x")):
        if part["name"]:
            current[part["name"]] = int(part["size"])
        else:
            current = sides.setdefault(part["role"][0], {"replicas": 1})
            current |= {"replicas": int(part["count"])} if part["count"] else {}
    if len(sides) < 2:
        raise InputError(f"pd: {text[:60]!r} is not a split such as 1P(tp4)+1D(tp4)")
    return sides


def _graph_mode(text: str) -> str | None:
    rest = tables.key(_DRAFTS.sub("", text.lower()))
    mode = next((mode for part, mode in _GRAPH_MODES.items() if part in rest), None)
    if _PLAIN_WORDS.sub("", re.sub("|".join(_GRAPH_MODES), "", rest)):
        raise InputError(
            f"exec_mode: {text[:40]!r} is not eager, piecewise, full_decode_only, full_and_piecewise or full"
        )
    return mode


def _settings(row: _Row, sizes: dict[str, int]) -> dict[str, Any]:
    """Those that the row states. `sizes` are what its `pd` says of this side."""
    values: dict[str, Any] = {name: row.count(column) for column, name in _COUNTS.items()}
    values |= {name: row.text(name) or None for name in ("engine", "engine_version", "kv_quant", "prefix_cache")}
    values["memory_fraction"] = row.number("mem_fraction")
    values["quant"] = scheme_in(row.text("quant") or row.text("model")) or row.text("quant") or None
    if "c8" in row.word("quant"):
        values["kv_quant"] = "int8"
    values["graph_mode"] = _graph_mode(row.text("exec_mode"))
    if drafts := _DRAFTS.search(row.text("exec_mode").lower()):
        values["draft_tokens"] = values["draft_tokens"] or int(drafts[2] or 1)
        values["draft_method"] = None if drafts[1] == "mtp" else drafts[1]

    is_on = row.word("ep") in _ON
    values["ep"] = None if is_on else row.count("ep")
    if sizes.keys() & {"tp", "dp"}:
        is_on = is_on or (values["ep"] or 1) > 1
        values |= {"tp": 1, "dp": 1, "ep": 1}
    values |= sizes
    if is_on and "ep" not in sizes:
        values["ep"] = (values["tp"] or 1) * (values["dp"] or 1)
    return {name: value for name, value in values.items() if value is not None}


def _load(row: _Row, context: Context) -> Load:
    arrival = next((kind for part, kind in _ARRIVALS.items() if part in row.word("arrival")), None)
    if arrival is None and row.text("arrival"):
        raise InputError(f"arrival: {row.text('arrival')[:40]!r} is not constant, poisson, closed or burst")
    lengths = {name: row.number(name) for name in ("input_len", "output_len")}
    if missing := [name for name, length in lengths.items() if length is None]:
        raise InputError(f"{missing[0]} is empty")
    is_unpaced = arrival in ("burst", "closed") or row.word("rate_rps") in ("inf", "infinity")
    rate = None if is_unpaced else row.number("rate_rps") or context.rate
    concurrency = row.count("concurrency") or context.concurrency
    window, requests = row.number("window_s") or None, row.count("num_requests")
    if arrival == "closed" and not concurrency:
        raise InputError("a closed loop needs its concurrency")
    if arrival in ("constant", "poisson") and not (row.text("rate_rps") or rate or concurrency):
        raise InputError(f"{arrival} arrivals need their rate_rps")
    if requests is None and concurrency and not (rate or window):
        requests = min(concurrency * TURNS, MOST_REQUESTS)
    kind = next((kind for kind in _SPREADS if row.word("length_kind").startswith(kind)), None)
    if kind is None and row.text("length_kind"):
        raise InputError(f"length_kind: {row.text('length_kind')[:40]!r} is not fixed, approx or mean")
    is_chat = kind in ("mean", None) and "sharegpt" in row.word("workload")
    prefix = row.count("prefix_len") or context.prefix_len
    is_warm = row.word("warm_prefix") in {"1", *_ON} if row.text("warm_prefix") else context.warm_prefix
    values = {
        "length_spread": _CHAT_SPREAD if is_chat else _SPREADS[kind or "fixed"],
        "prefix_len": prefix,
        "warm_prefix": True if prefix and is_warm else None,
        "arrival": arrival if rate else None,
    }
    return make_load(
        lengths | values | {"rate": rate, "concurrency": concurrency, "window": window, "requests": requests}
    )

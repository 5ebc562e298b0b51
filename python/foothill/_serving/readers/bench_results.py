"""Reads what `vllm bench serve` saves or prints."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pydantic

from foothill import _serving_core
from foothill._io import reading, tables
from foothill._io.errors import InputError
from foothill._serving.readers.context import Context
from foothill._serving.readers.recognition import MAX_BYTES, is_json
from foothill._serving.runs import COLUMNS, MOST_RUNS, Figures, Run, check_all_at_once, in_columns, setup_of
from foothill._serving.settings import Settings, scheme_in
from foothill._serving.workload import Requests, Trace, make_load, make_requests

_Count = Annotated[int, pydantic.Field(ge=0, le=1 << 40)]
_Lengths = list[Annotated[int, pydantic.Field(ge=0, le=_serving_core.MOST_TOKENS)]]
_FIGURES = pydantic.RootModel[dict[str, Annotated[float, pydantic.Field(ge=0, allow_inf_nan=False)] | None]]
_UNKNOWN_SPREAD = 0.5
_MOST_FAILURES = 0.05  # for each request that completed
_COLOURS = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_METADATA = {
    **{tables.key(name): name for name in Settings.model_fields if name != "prefill"},
    **{f"{kind}parallelsize": f"{kind[0]}p" for kind in ("tensor", "data", "pipeline")},
    "gpumemoryutilization": "memory_fraction",
}
# What else the benchmark saves. None of it says anything of the server or the load.
_OTHER_KEYS = re.compile(
    r"date|label|endpoint_type|duration|request_(throughput|goodput)|max_output_tokens_per_s|rtfx|errors|"
    r"generated_texts|ttfts|itls|start_times|(mean|median|std|p[\d.]+)_\w+_ms"
)
# The printed titles, and the names under which they are saved.
_TITLES = {
    tables.key(title): name
    for title, name in {
        "Successful requests": "completed",
        "Total input tokens": "total_input_tokens",
        "Total generated tokens": "total_output_tokens",
        "Benchmark duration (s)": "duration",
        "Output token throughput (tok/s)": "output_throughput",
        "Total token throughput (tok/s)": "total_token_throughput",
        "Maximum request concurrency": "max_concurrency",
        "Traffic request rate": "request_rate",
        "Request rate configured (RPS)": "request_rate",
        "Burstiness factor": "burstiness",
        "Max request concurrency": "max_concurrency",
        "Failed requests": "failed",
        "Peak concurrent requests": "max_concurrent_requests",
        "Backend": "backend",
        "Traffic ramp-up strategy": "ramp_up_strategy",
        **{name: name for name in COLUMNS.values()},
    }.items()
}


class Result(pydantic.BaseModel, protected_namespaces=()):
    completed: _Count
    total_input_tokens: _Count
    total_output_tokens: _Count
    num_prompts: _Count | None = None
    model_id: str | None = None
    tokenizer_id: str | None = None
    request_rate: float | None = None
    burstiness: float | None = None
    max_concurrency: int | None = None
    max_concurrent_requests: float | None = None
    failed: _Count = 0
    backend: str | None = None
    ramp_up_strategy: str | None = None
    input_lens: _Lengths = []
    output_lens: _Lengths = []

    @property
    def failures(self) -> int:
        return max(self.failed, (self.num_prompts or 0) - self.completed)

    def requests(self, context: Context) -> Requests:
        if self.ramp_up_strategy:
            raise InputError("its rate ramps up, which foothill does not simulate")
        if self.failures > _MOST_FAILURES * self.completed:
            raise InputError(f"{self.failures:,} of its requests failed, so its figures are not those of its load")
        if "sglang" in (self.backend or "") and "engine" not in context.given.flags:
            raise InputError("it is a result of SGLang, which foothill does not simulate; to use it, give --engine")
        if not (self.completed and self.total_input_tokens and self.total_output_tokens):
            raise InputError("no request completed")
        pace = {
            "rate": self.request_rate or context.rate,
            "burstiness": self.burstiness,
            "concurrency": self.max_concurrency or context.concurrency,
        }
        pairs = [pair for pair in zip(self.input_lens, self.output_lens, strict=False) if all(pair)]
        if pairs:
            return make_requests(make_load({"workload": "as measured", **pace}), Trace(*np.array(pairs).T))
        # Without the lengths, a whole mean output is the sign of a benchmark with fixed ones.
        lengths = {
            "input_len": self.total_input_tokens / self.completed,
            "output_len": self.total_output_tokens / self.completed,
            "length_spread": _UNKNOWN_SPREAD if self.total_output_tokens % self.completed else 0,
        }
        return make_requests(make_load({"requests": self.completed, **lengths, **pace}))


def _printed(text: str) -> Iterator[tuple[int, dict[str, str | None]]]:
    """Each table ends with a rule, and the lines above it may say more of the load."""
    first = 1
    found: dict[str, str | None] = {}
    for line, row in enumerate([*text.splitlines(), "="], 1):
        title, _, rest = _COLOURS.sub("", row[:400]).partition(":")
        name, words = _TITLES.get(tables.key(title), ""), rest.split()
        if "completed" in found and (set(row.strip()) == {"="} or name == "completed"):
            yield first, found
            found = {}
        if name and words:
            found[name] = None if words[0] in ("None", "not") else words[0].rstrip(".")
            first = line if name == "completed" else first


def documents(path: str) -> Iterator[tuple[int, Any]]:
    """Each result with its line: --append-result puts several in one file."""
    text = reading.read_text(path, MAX_BYTES)
    if not is_json(text):
        yield from _printed(text)
        return
    position, line = 0, 1
    while start := re.compile(r"\S").search(text, position):
        line += text.count("\n", position, start.start())
        try:
            found, position = json.JSONDecoder().raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}: line {getattr(error, 'lineno', line)}: not JSON") from None
        yield from ((line, each) for each in (found if isinstance(found, list) else [found]))
        line += text.count("\n", start.start(), position)


def parse(document: Any, where: str) -> tuple[Result, Figures]:
    """The figures keep the benchmark's names."""
    if isinstance(document, dict) and "error_band" in document:
        raise InputError(f"{where}: foothill predicted these figures itself, so they are no measurements")
    result = reading.validate(Result, document, where)
    figures = reading.validate(_FIGURES, {name: document.get(name) for name in COLUMNS.values()}, where).root
    return result, figures


def _remarks(name: str, document: dict[str, Any], result: Result) -> Iterator[str]:
    known = {*Result.model_fields, *COLUMNS.values()}
    unused = [
        key for key in document if not (key in known or tables.key(key) in _METADATA or _OTHER_KEYS.fullmatch(key))
    ]
    if unused:
        yield f"These keys of a benchmark's result are not understood: {', '.join(unused[:20])}."
    if result.failures:
        yield f"{name}: {result.failures:,} of its requests failed, and are left out."


def read_runs(path: str, context: Context) -> Iterator[Run]:
    for index, (line, document) in enumerate(documents(path)):
        if index == MOST_RUNS:
            raise InputError(f"{path}: line {line}: a file may have at most {MOST_RUNS:,} runs")
        result, measured = parse(document, f"{path}: line {line}")
        try:
            model = result.tokenizer_id or result.model_id or ""
            simulator = context.simulator(path, model)
            # Metadata, as `--metadata tp=4` saves it, describes the server where no option does.
            said = {_METADATA[key]: value for name, value in document.items() if (key := tables.key(name)) in _METADATA}
            values = {"quant": scheme_in(model.rstrip("/").rpartition("/")[2])} | said | context.given.values
            requests = result.requests(context)
            is_stated = {"request_rate", "max_concurrency"} <= result.model_fields_set or context.rate
            has_peak = (result.max_concurrent_requests or 0) >= result.completed
            if not (requests.load.concurrency or requests.load.is_paced or is_stated or has_peak):
                remedy = "give --concurrency or --rate (inf for all at once)"
                check_all_at_once(in_columns(measured), requests, remedy, needs_proof=True)
            setup, reason = setup_of(simulator, values, requests), None
        except InputError as error:
            setup, reason = None, str(error)
        name = Path(path).name + f":{line}" * (index > 0)
        yield Run(path, line, name, "all", in_columns(measured), setup, reason, list(_remarks(name, document, result)))

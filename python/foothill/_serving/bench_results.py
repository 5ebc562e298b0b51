"""Reads what `vllm bench serve` saves or prints."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pydantic

from foothill import _files, _serving_core, _tables
from foothill._errors import InputError
from foothill._serving.context import Context
from foothill._serving.recognition import is_json
from foothill._serving.runs import COLUMNS, MOST_RUNS, Figures, Run, in_columns, setup_of
from foothill._serving.settings import Settings, scheme_in
from foothill._serving.workload import Requests, Trace, make_load, make_requests

MAX_BYTES = 512 << 20  # --save-detailed keeps every generated text

_Count = Annotated[int, pydantic.Field(ge=0, le=1 << 40)]
_Lengths = list[Annotated[int, pydantic.Field(ge=0, le=_serving_core.MOST_TOKENS)]]
_FIGURES = pydantic.RootModel[dict[str, Annotated[float, pydantic.Field(ge=0, allow_inf_nan=False)] | None]]
_UNKNOWN_SPREAD = 0.5
_METADATA = {
    **{_tables.key(name): name for name in Settings.model_fields if name != "prefill"},
    **{f"{kind}parallelsize": f"{kind[0]}p" for kind in ("tensor", "data", "pipeline")},
}
# The printed titles, and the names under which they are saved.
_TITLES = {
    _tables.key(title): name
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
    input_lens: _Lengths = []
    output_lens: _Lengths = []

    def requests(self) -> Requests:
        if not (self.completed and self.total_input_tokens and self.total_output_tokens):
            raise InputError("no request completed")
        pace = {
            "rate": self.request_rate or None,
            "burstiness": self.burstiness,
            "concurrency": self.max_concurrency or None,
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


def _printed(text: str) -> Iterator[tuple[int, dict[str, str]]]:
    """Each table ends with a rule, and the lines above it may say more of the load."""
    first = 1
    found: dict[str, str] = {}
    for line, row in enumerate([*text.splitlines(), "="], 1):
        title, _, rest = row[:200].partition(":")
        name, words = _TITLES.get(_tables.key(title), ""), rest.split()
        if "completed" in found and (set(row.strip()) == {"="} or name == "completed"):
            yield first, found
            found = {}
        if name and words and words[0] != "None":
            found[name] = words[0]
            first = line if name == "completed" else first


def documents(path: str) -> Iterator[tuple[int, Any]]:
    """Each result with its line: --append-result puts several in one file."""
    text = _files.read_text(path, MAX_BYTES)
    if not is_json(path):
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
    result = _files.validate(Result, document, where)
    figures = _files.validate(_FIGURES, {name: document.get(name) for name in COLUMNS.values()}, where).root
    return result, figures


def read_runs(path: str, context: Context) -> Iterator[Run]:
    for index, (line, document) in enumerate(documents(path)):
        if index == MOST_RUNS:
            raise InputError(f"{path}: line {line}: a file may have at most {MOST_RUNS:,} runs")
        result, measured = parse(document, f"{path}: line {line}")
        try:
            model = result.tokenizer_id or result.model_id or ""
            simulator = context.simulator(path, model)
            # Metadata, as `--metadata tp=4` saves it, describes the server where no option does.
            said = {
                _METADATA[key]: value for name, value in document.items() if (key := _tables.key(name)) in _METADATA
            }
            values = {"quant": scheme_in(model.rstrip("/").rpartition("/")[2])} | said | context.given.values
            setup, reason = setup_of(simulator, values, result.requests()), None
        except InputError as error:
            setup, reason = None, str(error)
        yield Run(path, line, Path(path).name + f":{line}" * (index > 0), "all", in_columns(measured), setup, reason)

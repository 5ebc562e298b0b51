"""Reads what `vllm bench serve --save-result` writes, and AISBench's results."""

import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pydantic

from foothill import _files, _serving_core, _tables
from foothill._errors import InputError
from foothill._serving.runs import COLUMNS, Context, Figures, Run, in_columns, setup_of
from foothill._serving.workload import Requests, Trace, make_load, make_requests

MAX_BYTES = 512 << 20  # --save-detailed keeps every generated text

_Count = Annotated[int, pydantic.Field(ge=0, le=1 << 40)]
_Lengths = list[Annotated[int, pydantic.Field(ge=0, le=_serving_core.MOST_TOKENS)]]
_FIGURES = pydantic.RootModel[dict[str, Annotated[float, pydantic.Field(ge=0, allow_inf_nan=False)] | None]]
_UNKNOWN_SPREAD = 0.5
_METADATA = {
    **{
        _tables.key(name): name
        for name in ("tp", "dp", "ep", "pp", "engine", "quant", "max_num_seqs", "max_num_batched_tokens")
    },
    **{f"{kind}parallelsize": f"{kind[0]}p" for kind in ("tensor", "data", "pipeline")},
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


def documents(path: str) -> Iterator[tuple[int, Any]]:
    """Each result with its line: --append-result puts several in one file."""
    text = _files.read_text(path, MAX_BYTES)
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
    for line, document in documents(path):
        result, measured = parse(document, f"{path}: line {line}")
        try:
            simulator = context.simulator(path, result.tokenizer_id or result.model_id or "")
            # Metadata, as `--metadata tp=4` saves it, describes the server where no option does.
            said = {
                _METADATA[key]: value for name, value in document.items() if (key := _tables.key(name)) in _METADATA
            }
            setup, reason = setup_of(simulator, said | context.given.values, result.requests()), None
        except InputError as error:
            setup, reason = None, str(error)
        yield Run(path, line, Path(path).name + f":{line}" * (line > 1), "all", in_columns(measured), setup, reason)


def _leading_number(value: object, where: object) -> float:
    found = re.match(r"\s*\d+(\.\d*)?([eE][+-]?\d+)?", str(value))
    if found is None or not math.isfinite(float(found[0])):
        raise InputError(f"{where}: {str(value)[:40]!r} is not a number")
    return float(found[0])


def read_ais_bench(table_path: Path) -> dict[str, Any]:
    """Its CSV and the JSON file beside it, as the result that `vllm bench serve` would have written."""
    statistics = {"average": "mean", "median": "median", "p90": "p90", "p99": "p99"}
    found: dict[str, float] = {}
    with _tables.read(table_path, ["Performance Parameters"], 1 << 20) as table:
        for line, cells in table:
            name = _tables.key(cells[table.require("Performance Parameters")])
            for title, statistic in statistics.items():
                if (column := table.find(title)) is not None:
                    found[f"{statistic}_{name}_ms"] = _leading_number(cells[column], f"{table_path}: line {line}")
    path = table_path.with_suffix(".json")
    totals = _files.read_json(path, 1 << 20)

    def total(name: str) -> float:
        entry = totals.get(name) if isinstance(totals, dict) else None
        return _leading_number(entry.get("total") if isinstance(entry, dict) else entry, f"{path}: {name}")

    completed = round(total("Success Requests"))
    return found | {
        "completed": completed,
        "num_prompts": round(total("Total Requests")),
        "total_input_tokens": round(found.get("mean_inputtokens_ms", 0) * completed),
        "total_output_tokens": round(found.get("mean_outputtokens_ms", 0) * completed),
        "output_throughput": total("Output Token Throughput"),
    }

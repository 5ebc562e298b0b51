"""Reads the summary of `evalscope perf`, with its arguments and percentiles if they lie beside it."""

import contextlib
import re
from pathlib import Path
from typing import Any

import pydantic

from foothill._io import reading, tables
from foothill._serving.readers.recognition import EVALSCOPE_ARGUMENTS, EVALSCOPE_PERCENTILES, Saved

MAX_BYTES = 16 << 20
_LARGEST = 1e15
# Its releases differ in their titles, and in whether times are seconds or milliseconds.
_TITLES = {
    "completed": "succe(ed|ss)requests",
    "num_prompts": "totalrequests",
    "max_concurrency": "(numberof)?concurrency",
    "request_rate": "requestrate",
    "duration": "timetakenfortests|testduration",
    "output_throughput": "output(token)?throughput",
    "total_token_throughput": "(total|input)(token)?throughput",
    "input_len": "inputtokens(perrequest)?",
    "output_len": "outputtokens(perrequest)?",
    "ttft": "ttft|timetofirsttoken",
    "tpot": "tpot|timeperoutputtoken",
    "itl": "itl|intertokenlatency",
    "e2el": "latency",
}
_OF_A_STREAM = ("ttft", "tpot", "itl")
_LATENCIES = (*_OF_A_STREAM, "e2el")
_PERCENTILES = {"50%": "median", "90%": "p90", "99%": "p99"}
_ROWS = pydantic.RootModel[list[dict[str, Any]] | dict[str, list[Any]]]


class _Arguments(pydantic.BaseModel):
    model: str | None = None
    tokenizer_path: str | None = None
    rate: float | list[float] | None = None
    dataset: str | None = None
    prefix_length: int = 0
    prefix_count: int = 1


def _figures(row: dict[str, Any]) -> dict[str, float]:
    """What was not measured is negative, null or 0."""
    found: dict[str, float] = {}
    for title, value in row.items():
        words, _, unit = title.partition("(")
        key = re.sub("^(average|avg)", "", tables.key(words))
        name = next((name for name, pattern in _TITLES.items() if re.fullmatch(pattern, key)), None)
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            if name and 0 < (number := float(value)) < _LARGEST:
                found.setdefault(name, number * 1e3 if name in _LATENCIES and unit.startswith("s") else number)
    return found


def _percentiles(path: Path) -> dict[str, dict[str, float]]:
    rows = reading.validate(_ROWS, reading.read_json(path, MAX_BYTES), str(path)).root if path.exists() else []
    if isinstance(rows, dict):
        rows = [dict(zip(rows, cells, strict=True)) for cells in zip(*rows.values(), strict=False)]
    labelled = {str(row.get("Percentiles", row.get("Percentile"))): row for row in rows}
    return {statistic: _figures(labelled[label]) for label, statistic in _PERCENTILES.items() if label in labelled}


def _arguments(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    said = reading.validate(_Arguments, reading.read_json(path, MAX_BYTES), str(path))
    found: dict[str, Any] = {"model_id": said.model, "tokenizer_id": said.tokenizer_path}
    if isinstance(said.rate, float):
        found["request_rate"] = said.rate if said.rate > 0 else "inf"
    if said.dataset == "random":
        found |= {"prefix_len": said.prefix_length, "prefix_count": said.prefix_count}
    return found


def is_summary(document: Any) -> bool:
    return isinstance(document, dict) and {"num_prompts", "input_len"} <= _figures(document).keys()


def read_summary(path: Path, line: int, summary: dict[str, Any]) -> Saved:
    means = _figures(summary)
    statistics = {"mean": means, **_percentiles(path.with_name(EVALSCOPE_PERCENTILES))}
    # Without streaming, the first token comes with the last.
    is_streamed = means.get("output_len", 0) <= 1 or means.get("ttft", 0) < 0.999 * means.get("e2el", _LARGEST)
    found: dict[str, Any] = {
        f"{statistic}_{name}_ms": each[name]
        for statistic, each in statistics.items()
        for name in (_LATENCIES if is_streamed else ["e2el"])
        if name in each
    }
    found |= _arguments(path.with_name(EVALSCOPE_ARGUMENTS))
    found |= {name: value for name, value in means.items() if name not in (*_LATENCIES, "input_len", "output_len")}
    # A summary of several runs has their means.
    found |= {name: round(means.get(name, 0)) for name in ("completed", "num_prompts", "max_concurrency")}
    for side in ("input", "output"):
        if f"{side}_len" in means:
            found[f"total_{side}_tokens"] = round(means[f"{side}_len"] * found["completed"])
    return Saved(line, found, hides_its_rate="request_rate" not in found)

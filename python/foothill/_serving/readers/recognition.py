"""Tells the kinds of serving file apart."""

import contextlib
import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from foothill._io import reading, tables
from foothill._io.errors import InputError

MAX_BYTES = 512 << 20  # of a benchmark's result: --save-detailed keeps every generated text
OPERATOR_TABLES = {"decode": "model_decode_op.csv", "prefill": "model_prefill_op.csv"}
AIS_BENCH_TITLE = "Performance Parameters"
EVALSCOPE_SUMMARY = "benchmark_summary.json"
EVALSCOPE_ARGUMENTS = "benchmark_args.json"
EVALSCOPE_PERCENTILES = "benchmark_percentile.json"

_RUN_COLUMN = re.compile(r"(ttft|tpot|itl|e2e)(mean|p\d\d)ms|(output|total)toks|inputlen")
_RESULT = re.compile(r'"total_input_tokens"|Successful requests:|Avg latency: |requests/s, [\d.]+ total', re.IGNORECASE)
_OTHER_RESULT = re.compile(r'"(Succe(ed|ss) requests|avg_latency|total_num_tokens)"', re.IGNORECASE)
_AIS_BENCH_TABLE = re.compile(r'(?im)(^|[,;\t|])[ "]{0,40}performance.?parameters[ "]*([,;\t|]|\r?$)')
_AIS_BENCH_TOTALS = re.compile(r'"Success Requests":\s*\{')
_START = 1 << 16  # characters


@dataclasses.dataclass(frozen=True)
class Saved:
    """Any benchmark's result, under the names of `vllm bench serve`."""

    line: int
    document: dict[str, Any]
    notes: Sequence[str] = ()
    hides_its_rate: bool = False  # it may have been paced, and does not say so


def is_json(start: str) -> bool:
    """An object, a line of them, or an array of them."""
    return re.match(r"\s*(\{|\[\s*[{\]])", start) is not None


def is_prediction(start: str) -> bool:
    """The JSON of `simulate` and of `tune` has the keys of a benchmark's."""
    return re.search(r'"kind":\s*"(simulation|tuning)"|"error_band":', start) is not None


def is_ais_bench(start: str) -> bool:
    return (_AIS_BENCH_TOTALS if is_json(start) else _AIS_BENCH_TABLE).search(start, 0, _START) is not None


def main_file(path: Path) -> Path:
    """The one that stands for a result of several files."""
    if path.name in (EVALSCOPE_ARGUMENTS, EVALSCOPE_PERCENTILES) and path.with_name(EVALSCOPE_SUMMARY).is_file():
        return path.with_name(EVALSCOPE_SUMMARY)
    with contextlib.suppress(InputError):
        has_table = path.suffix == ".json" and (table := path.with_suffix(".csv")).is_file()
        if has_table and is_ais_bench(next(reading.text_in(table, MAX_BYTES), "")):
            return table
    return path


def is_benchmark(path: str) -> bool:
    """What a benchmark saves, or what `vllm bench` prints, anywhere in a log."""
    tail = ""
    for piece in reading.text_in(path, MAX_BYTES):
        is_saved = not tail and (is_ais_bench(piece) or (is_json(piece) and _OTHER_RESULT.search(piece)))
        if is_saved or _RESULT.search(tail + piece):
            return True
        tail = piece[-48:]
    return False


def is_table_of_runs(start: str) -> bool:
    return not is_json(start) and _RUN_COLUMN.search(tables.key.__wrapped__(start)) is not None


def holds_static_files(folder: Path) -> bool:
    return any((folder / name).exists() for name in OPERATOR_TABLES.values())


def is_static_file(name: str) -> bool:
    return name in (*OPERATOR_TABLES.values(), "mindie_config.json", "model_config.json")

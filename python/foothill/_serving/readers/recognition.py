"""Tells the kinds of serving file apart."""

import re
from pathlib import Path

from foothill._io import reading, tables

MAX_BYTES = 512 << 20  # of a benchmark's result: --save-detailed keeps every generated text
OPERATOR_TABLES = {"decode": "model_decode_op.csv", "prefill": "model_prefill_op.csv"}

_RUN_COLUMN = re.compile(r"(ttft|tpot|itl|e2e)(mean|p\d\d)ms|(output|total)toks|inputlen")
_RESULT = re.compile(r'"total_output_tokens"|Successful requests:', re.IGNORECASE)


def is_json(start: str) -> bool:
    """An object, a line of them, or an array of them."""
    return re.match(r"\s*(\{|\[\s*[{\]])", start) is not None


def is_prediction(start: str) -> bool:
    """The JSON of `simulate` and of `tune` has the keys of a benchmark's."""
    return re.search(r'"kind":\s*"(simulation|tuning)"|"error_band":', start) is not None


def is_benchmark(path: str) -> bool:
    """What `vllm bench serve` saves, or what it prints, anywhere in a log."""
    tail = ""
    for piece in reading.text_in(path, MAX_BYTES):
        if _RESULT.search(tail + piece):
            return True
        tail = piece[-32:]
    return False


def is_table_of_runs(start: str) -> bool:
    return not is_json(start) and _RUN_COLUMN.search(tables.key.__wrapped__(start)) is not None


def holds_static_files(folder: Path) -> bool:
    return any((folder / name).exists() for name in OPERATOR_TABLES.values())


def is_static_file(name: str) -> bool:
    return name in (*OPERATOR_TABLES.values(), "mindie_config.json", "model_config.json")

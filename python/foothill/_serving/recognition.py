"""Tells the kinds of serving file apart, from each other and from profiles of kernels."""

import os
import re
from pathlib import Path

from foothill import _files, _tables

OPERATOR_TABLES = {"decode": "model_decode_op.csv", "prefill": "model_prefill_op.csv"}
_RUN_COLUMN = re.compile(r"(ttft|tpot|itl|e2e)(mean|p\d\d)ms|(output|total)toks|inputlen")
_PRINTED_RESULT = "Successful requests:"
_START_BYTES = 1 << 16


def _start_of(path: str) -> str:
    """Empty if the file cannot be read, which its reader will report."""
    try:
        with open(path, "rb") as file:
            start = file.read(_START_BYTES)
    except OSError:
        return ""
    return start.decode(_files.encoding_of(start), errors="ignore")


def is_json(path: str) -> bool:
    """An object, a line of them, or an array of them."""
    return re.match(r"\s*(\{|\[\s*[{\]])", _start_of(path)) is not None


def is_benchmark(path: str) -> bool:
    """What `vllm bench serve` saves, or what it prints."""
    return is_json(path) or _PRINTED_RESULT in _start_of(path)


def serving_files(path: str) -> list[str]:
    """A table of runs, benchmark results or a folder of them, or the vendor's folder of static files."""
    if not os.path.isdir(path):
        return [path] if is_benchmark(path) or _RUN_COLUMN.search(_tables.key.__wrapped__(_start_of(path))) else []
    if any(Path(path, name).exists() for name in (*OPERATOR_TABLES.values(), "mindie_config.json")):
        return [path]
    files = (str(file) for file in sorted(Path(path).glob("*")) if file.suffix in (".json", ".log", ".txt"))
    return [
        file
        for file in files
        if os.path.isfile(file) and re.search(f'"total_output_tokens"|{_PRINTED_RESULT}', _start_of(file))
    ]

"""Reads AISBench's results."""

import math
import re
from pathlib import Path
from typing import Any

from foothill._io import reading, tables
from foothill._io.errors import InputError

MAX_BYTES = 1 << 20


def _without_unit(value: object, where: object) -> float:
    found = re.fullmatch(r"(\d+(\.\d*)?([eE][+-]?\d+)?) ?(ms|[a-z]+/s)?", str(value).strip())
    if found is None or not math.isfinite(float(found[1])):
        raise InputError(f"{where}: {str(value)[:40]!r} is not a number")
    return float(found[1])


def read_result(table_path: Path) -> dict[str, Any]:
    """Its CSV and the JSON file beside it, as the result that `vllm bench serve` would have written."""
    statistics = {"average": "mean", "median": "median", "p90": "p90", "p99": "p99"}
    found: dict[str, float] = {}
    with tables.read(table_path, ["Performance Parameters"], MAX_BYTES) as table:
        for line, cells in table:
            name = tables.key(cells[table.require("Performance Parameters")])
            for title, statistic in statistics.items():
                if (column := table.find(title)) is not None:
                    found[f"{statistic}_{name}_ms"] = _without_unit(cells[column], f"{table_path}: line {line}")
    path = table_path.with_suffix(".json")
    totals = reading.read_json(path, MAX_BYTES)

    def total(name: str) -> float:
        entry = totals.get(name) if isinstance(totals, dict) else None
        return _without_unit(entry.get("total") if isinstance(entry, dict) else entry, f"{path}: {name}")

    completed = round(total("Success Requests"))
    return found | {
        "completed": completed,
        "num_prompts": round(total("Total Requests")),
        "total_input_tokens": round(found.get("mean_inputtokens_ms", 0) * completed),
        "total_output_tokens": round(found.get("mean_outputtokens_ms", 0) * completed),
        "output_throughput": total("Output Token Throughput"),
    }

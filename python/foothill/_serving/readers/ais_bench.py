"""Reads AISBench's result: a CSV table of latencies, and the JSON file of totals beside it."""

import re
from pathlib import Path
from typing import Any

from foothill._io import reading, tables
from foothill._io.errors import InputError
from foothill._serving.readers.recognition import AIS_BENCH_TITLE, Saved

MAX_BYTES = 1 << 20
_STATISTICS = {"average": "mean", "median": "median", "p90": "p90", "p99": "p99"}
_TOTALS = {
    "Success Requests": "completed",
    "Total Requests": "num_prompts",
    "Max Concurrency": "max_concurrency",
    "Total Input Tokens": "total_input_tokens",
    "Total Generated Tokens": "total_output_tokens",
    "Total Output Tokens": "total_output_tokens",
    "Benchmark Duration": "duration",
    "Output Token Throughput": "output_throughput",
    "Total Token Throughput": "total_token_throughput",
}
_UNIT = re.compile(r"(?i)\s*(ms|[a-z]+/s)\s*$")


def _totals(path: Path) -> tuple[str, dict[str, Any]]:
    """Of the whole run, or else of the stage that it has, with that stage's name."""
    saved = reading.read_json(path, MAX_BYTES)
    if not isinstance(saved, dict) or "Success Requests" not in saved:
        raise InputError(f"{path}: it has no 'Success Requests', so it is not AISBench's result")
    stages = saved["Success Requests"]
    stage = next(iter(stages), "") if isinstance(stages, dict) and "total" not in stages else "total"
    found = {}
    for title in filter(saved.__contains__, _TOTALS):
        text = str(saved[title].get(stage) if isinstance(saved[title], dict) else saved[title])
        try:
            found[_TOTALS[title]] = float(_UNIT.sub("", text[:80]))
        except ValueError:
            raise InputError(f"{path}: {title}: {text[:40]!r} is not a number") from None
    return stage, found | ({"duration": found["duration"] / 1e3} if "duration" in found else {})


def _latencies(path: Path, stage: str) -> dict[str, float]:
    found = {}
    with tables.read(path, [AIS_BENCH_TITLE], MAX_BYTES) as table:
        names, stages = table.require(AIS_BENCH_TITLE), table.find("Stage")
        table.require("Average")
        for line, cells in table:
            if stages is not None and tables.key(cells[stages]) != tables.key(stage):
                continue
            bare = [_UNIT.sub("", cell[:80]) for cell in cells]
            for title, statistic in _STATISTICS.items():
                if (column := table.find(title)) is not None:
                    found[f"{statistic}_{tables.key(cells[names])}"] = table.number(line, bare, column)
    return found


def read_result(path: Path) -> Saved:
    """`path` is either file."""
    table, beside = (path, path.with_suffix(".json")) if path.suffix != ".json" else (path.with_suffix(".csv"), path)
    if missing := next((each for each in (table, beside) if not each.exists()), None):
        raise InputError(f"{path}: AISBench's result is a CSV and a JSON file; put {missing.name} beside it")
    stage, totals = _totals(beside)
    rows = _latencies(table, stage)
    for side in ("input", "output"):
        if (mean := rows.get(f"mean_{side}tokens")) is not None:
            totals.setdefault(f"total_{side}_tokens", round(mean * totals["completed"], 0))
    if "total_input_tokens" not in totals:
        raise InputError(f"{table}: it has no row InputTokens, and {beside.name} no 'Total Input Tokens'")
    figures = {f"{name}_ms": value for name, value in rows.items() if "token" not in name}
    notes = [] if stage == "total" else [f"it has only the {stage[:20]} stage, and is compared with a whole run."]
    if "mean_ttft" not in rows:
        notes.append("it has no row TTFT.")
    return Saved(1, figures | totals, notes, hides_its_rate=True)

"""`foothill compare`, for serving: predictions beside measured runs."""

import collections
import os
import statistics
from collections.abc import Sequence

from foothill import _chips
from foothill._calibration import store
from foothill._calibration.compare import errors
from foothill._io import progress
from foothill._io.errors import InputError
from foothill._io.reading import Json, text_in
from foothill._io.text import table
from foothill._io.units import counted
from foothill._serving import ranges
from foothill._serving.fits import read_fits
from foothill._serving.readers import bench_results, run_table
from foothill._serving.readers.context import Context
from foothill._serving.readers.recognition import MAX_BYTES, is_benchmark, is_json
from foothill._serving.runs import SCORED, Run, Setup, figures_of, ratios
from foothill._serving.summary import figure, paragraph, span

FORMAT = 1
TITLES = {"tpot": "TPOT", "throughput": "throughput", "ttft": "TTFT"}


def read_runs(paths: Sequence[str], context: Context) -> list[Run]:
    # A mistake in an option is the user's to mend, and not a reason for each row to fail.
    if context.models is not None and not os.path.isdir(context.models):
        raise InputError(f"--models {context.models}: no such folder")
    if context.device is not None:
        _chips.resolve(context.device)
    store.cost_model(context.device, context.calibration, warn=False)
    read_fits(store.chosen(context.calibration))
    runs: list[Run] = []
    for path in paths:
        if os.path.isdir(path):
            raise InputError(f"{path}: static files hold no run to compare with; give them to `foothill calibrate`")
        reader = bench_results if is_json(next(text_in(path, MAX_BYTES), "")) or is_benchmark(path) else run_table
        found = list(reader.read_runs(path, context))
        if not found:
            hint = "; a saved result is JSON alone, with no comment or fence before it" * (reader is bench_results)
            raise InputError(f"{path}: there is no run in it{hint}")
        runs += found
    return runs


def _prediction(setup: Setup) -> Json:
    run = setup.run()
    band = ranges.band_of(setup.simulator, run)
    return {
        "predicted": ranges.with_ranges(figures_of(run), band),
        "error_band": band,
        "unbacked": [each["text"] for each in ranges.unbacked(setup.simulator, run)],
    }


def row_of(run: Run) -> Json:
    row: Json = {"file": run.file, "line": run.line, "id": run.id, "group": run.group}
    found: Json = {"predicted": None, "reason": run.reason}
    if run.setup:
        row["deployment"] = str(run.setup.simulator.subject(run.setup.settings))
        try:
            found = _prediction(run.setup)
        except InputError as error:
            found["reason"] = str(error)
    return row | found | {"measured": run.measured}


def score(rows: Sequence[Json]) -> Json:
    found = [ratios(row["predicted"], row["measured"]) for row in rows if row["predicted"]]
    return {"rows": len(rows), **{name: errors([each[name] for each in found if name in each]) for name in SCORED}}


def score_by_group(rows: Sequence[Json]) -> Json:
    members = collections.defaultdict(list)
    for row in rows:
        members[row["group"]].append(row)
    groups = {group: score(each) for group, each in members.items()}
    medians = {
        name: [each[name]["median_error"] for each in groups.values() if each[name]["predicted_rows"]]
        for name in SCORED
    }
    return score(rows) | {
        "groups": groups,
        "median_of_groups": {name: statistics.median(each) if each else None for name, each in medians.items()},
        "skipped": dict(collections.Counter(row["reason"] for row in rows if not row["predicted"])),
    }


def compare(paths: Sequence[str], context: Context) -> Json:
    runs = read_runs(paths, context)
    rows: list[Json] = []
    for run in runs:
        progress.report(len(rows) / len(runs))
        rows.append(row_of(run))
    notes = [*context.given.notes, *(note for run in runs for note in run.notes())]
    notes += (text for row in rows for text in row.get("unbacked", ()))
    if hosts := sum(row["error_band"]["host_decides"] for row in rows if row["predicted"]):
        notes.append(
            f"The host decides {counted(hosts, 'run')}, so the ranges are wider until `foothill calibrate` fits it."
        )
    return {
        "format": FORMAT,
        "kind": "serving",
        "rows": rows,
        "summary": score_by_group(rows),
        "notes": list(dict.fromkeys(notes)),
    }


def percent(error: float | None) -> str:
    return "-" if error is None else f"{error:.1%}"


def _pair(row: Json, columns: Sequence[str]) -> list[str]:
    column = next((column for column in columns if row["measured"][column]), columns[0])
    predicted = row["predicted"] or {}
    return [
        figure(predicted.get(column)),
        span(predicted.get(ranges.range_name(column))),
        figure(row["measured"][column]),
    ]


def summary(document: Json) -> str:
    found = document["summary"]
    pairs = [
        [row["id"], *(cell for columns in SCORED.values() for cell in _pair(row, columns))] for row in document["rows"]
    ]
    groups = [
        [group, str(each["rows"]), *(percent(each[name]["median_error"]) for name in SCORED)]
        for group, each in found["groups"].items()
    ]
    if len(groups) > 1:
        groups.append(["median of the groups", "", *map(percent, found["median_of_groups"].values())])
    titles = [cell for title in ("TPOT, ms", "tokens/s", "TTFT, ms") for cell in (title, "", "")]
    lines = [
        *table([["", *titles], ["run", *["predicted", "range", "measured"] * 3], *pairs]),
        "",
        *table([["median error", "runs", *TITLES.values()], *groups]),
        *(f"Not predicted ({count}): {reason}" for reason, count in found["skipped"].items()),
        *(paragraph(f"Note: {note}") for note in document["notes"]),
    ]
    return "\n".join(lines)

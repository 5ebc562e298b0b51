"""Trials in the layout of the vendor optimizer's result CSV."""

import csv
import datetime
import glob
import io
import math
import os
from collections.abc import Sequence

from foothill._io import secrets, tables, writing
from foothill._io.outputs import Destinations
from foothill._io.reading import Json
from foothill._tuning.fitness import Fitness
from foothill._tuning.goal import Goal
from foothill._tuning.search import Result
from foothill._tuning.trial import Trial

_FIGURES = ("generate_speed", "time_to_first_token", "time_per_output_token", "success_rate", "throughput")
_MOST_BYTES = 64 << 20
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def fitness_of(trial: Trial, fitness: Fitness) -> float:
    point = trial.best
    if point is None:
        return math.inf
    return fitness.of(
        point.output_throughput, point.ttft_ms / 1e3, point.tpot_ms and point.tpot_ms / 1e3, point.success_rate
    )


def _is_folder(place: str) -> bool:
    return os.path.isdir(place) or place.endswith(os.sep)


def check(place: str) -> None:
    if _is_folder(place):
        writing.check_folder(place, "--csv")
    else:
        Destinations.checked({"--csv": place})


def _new_name(folder: str) -> str:
    """As the vendor names it. Two searches may end in one second."""
    time = datetime.datetime.now()
    while os.path.lexists(path := os.path.join(folder, f"data_storage_{time:%Y%m%d%H%M%S}.csv")):
        time += datetime.timedelta(seconds=1)
    return path


def earlier_trials(place: str) -> list[dict[str, str]]:
    """Those that ran, the fittest first, by `tables.key`. They are in this table, or in the tables of this folder."""
    paths = sorted(glob.glob(os.path.join(glob.escape(place), "data_storage*.csv"))) if _is_folder(place) else [place]
    found = []
    for path in paths:
        with tables.read(path, _FIGURES, _MOST_BYTES) as table:
            column = table.require("fitness")
            for line, cells in table:
                if cells[column].strip().lower() not in ("", "inf", "nan"):
                    row = {
                        tables.key(name): cell.removeprefix("'") for name, cell in zip(table.names, cells, strict=False)
                    }
                    found.append((table.number(line, cells, column), row))
    return [row for _, row in sorted(found, key=lambda each: each[0])]


def _as_text(cell: object) -> object:
    """A spreadsheet would take some text for a formula."""
    is_formula = isinstance(cell, str) and (
        cell.startswith(_FORMULA_STARTS) or cell.lstrip().startswith(_FORMULA_STARTS)
    )
    return f"'{cell}" if is_formula else cell


def _row(result: Result, goal: Goal, fitness: Fitness | None, has_layout: bool) -> dict[str, object]:
    point, load = result.trial.best, goal.load
    figures: Sequence[float | None] = [None] * len(_FIGURES)
    if point is not None:
        load = goal.at(point.level)
        tpot = point.tpot_ms and point.tpot_ms / 1e3
        figures = [point.output_throughput, point.ttft_ms / 1e3, tpot, point.success_rate, point.request_throughput]
    return {
        **dict(zip(_FIGURES, figures, strict=True)),
        **({"layout": result.candidate.settings.layout_label()} if has_layout else {}),
        **secrets.in_data(dict(result.candidate.values)),
        "CONCURRENCY": load.concurrency,
        "REQUESTRATE": load.rate if load.is_paced else 0,
        "error": result.trial.error,
        "backup": None,
        "duration": round(result.trial.seconds, 3),
        "real_evaluation": False,
        "fitness": fitness and fitness_of(result.trial, fitness),
        "num_prompts": point and point.requests,
    }


def _real_row(check: Json, simulated: dict[str, object], fitness: Fitness | None) -> dict[str, object]:
    measured = check["measured"] or {}
    ttft, tpot = (measured.get(name) and measured[name] / 1e3 for name in ("ttft_ms", "tpot_ms"))
    success = measured["completed"] / (measured["completed"] + measured["failed"]) if measured else None
    figures = [measured.get("output_throughput"), ttft, tpot, success, measured.get("request_throughput")]
    return simulated | {
        **dict(zip(_FIGURES, figures, strict=True)),
        "CONCURRENCY": check["load"].get("concurrency"),
        "REQUESTRATE": 0 if check["load"].get("rate", "inf") == "inf" else check["load"]["rate"],
        "error": check["error"],
        "duration": measured.get("duration"),
        "real_evaluation": True,
        "fitness": fitness and fitness.of(*figures[:4]),
        "num_prompts": check["load"]["requests"],
    }


def write(
    place: str, results: Sequence[Result], checks: Sequence[Json], goal: Goal, fitness: Fitness | None, has_layout: bool
) -> str:
    """`checks` are the real trials. Returns the file's path."""
    rows = [_row(result, goal, fitness, has_layout) for result in results]
    for check in checks:
        alike = (at for at, result in enumerate(results) if result.candidate.settings.document() == check["settings"])
        rows.append(
            _real_row(check, dict.fromkeys(rows[0]) if (at := next(alike, None)) is None else rows[at], fitness)
        )
    text = io.StringIO()
    # Quotes keep a cell whole in a spreadsheet that expects another separator.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_as_text, rows[0]))
    writer.writerows(map(_as_text, row.values()) for row in rows)
    if not _is_folder(place):
        writing.write_text(place, text.getvalue())
        return place
    with writing.changing(place):
        writing.write_text(path := _new_name(place), text.getvalue())
    return path

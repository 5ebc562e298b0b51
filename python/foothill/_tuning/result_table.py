"""Writes trials in the layout of the vendor optimizer's result CSV."""

import csv
import datetime
import io
import math
import os
from collections.abc import Sequence

from foothill._io import secrets, writing
from foothill._io.outputs import Destinations
from foothill._tuning.fitness import Fitness
from foothill._tuning.goal import Goal
from foothill._tuning.search import Result
from foothill._tuning.trial import Trial

_FIGURES = ("generate_speed", "time_to_first_token", "time_per_output_token", "success_rate", "throughput")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def fitness_of(trial: Trial, fitness: Fitness) -> float:
    point = trial.best
    if point is None:
        return math.inf
    return fitness.of(
        point.output_throughput, point.ttft_ms / 1e3, point.tpot_ms and point.tpot_ms / 1e3, point.success_rate
    )


def destination(path: str) -> str:
    """In a folder, the file is named as the vendor names it."""
    if os.path.isdir(path):
        path = os.path.join(path, f"data_storage_{datetime.datetime.now():%Y%m%d%H%M%S}.csv")
    Destinations.checked({"--csv": path})
    return path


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


def write(path: str, results: Sequence[Result], goal: Goal, fitness: Fitness | None, has_layout: bool) -> None:
    rows = [_row(result, goal, fitness, has_layout) for result in results]
    text = io.StringIO()
    # Quotes keep a cell whole in a spreadsheet that expects another separator.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_as_text, rows[0]))
    writer.writerows(map(_as_text, row.values()) for row in rows)
    writing.write_text(path, text.getvalue())

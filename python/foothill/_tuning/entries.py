"""Trials as entries of the JSON document, and the frontier among them."""

from collections.abc import Sequence

from foothill._io.reading import Json
from foothill._tuning.goal import Goal
from foothill._tuning.search import Result
from foothill._tuning.space import Candidate
from foothill._tuning.trial import Point

_FIGURES = ("output_throughput", "request_throughput", "ttft_ms", "tpot_ms", "success_rate")

ON_ENGINE = "predicted_on_engine"  # what a trial under --vllm has in place of measured figures


def entry(candidate: Candidate, point: Point | None, goal: Goal) -> Json:
    """Without a point, the trial could not be run."""
    load = goal.at(point.level if point else None).document() | ({"requests": point.requests} if point else {})
    pace = [f"{name} {load[name]}" for name in ("concurrency", "rate") if name in load and point]
    return {
        "label": ", ".join([candidate.label, *pace]),
        "cards": candidate.settings.cards,
        "settings": candidate.settings.document(),
        "load": load,
        **{name: point and getattr(point, name) for name in _FIGURES},
        "meets_bounds": point is not None and point.meets_bounds,
    }


def trial_entries(results: Sequence[Result], goal: Goal) -> list[Json]:
    return [entry(each.candidate, each.trial.best, goal) | {"error": each.trial.error} for each in results]


def frontier(results: Sequence[Result], goal: Goal) -> list[Json]:
    """The runs that no other beats in both TPOT and throughput, among those that keep every other bound, if any do."""

    def keeps_the_others(point: Point) -> bool:
        return all(strain <= 1 for cause, strain in point.strains.items() if cause != "tpot")

    def latency(point: Point) -> float:
        return point.ttft_ms if point.tpot_ms is None else point.tpot_ms

    runs = [(result.candidate, point) for result in results for point in result.trial.points]
    runs = [run for run in runs if keeps_the_others(run[1])] or runs
    found: list[Json] = []
    most = -1.0
    for candidate, point in sorted(runs, key=lambda run: (latency(run[1]), -run[1].throughput)):
        if point.throughput > most:
            most = point.throughput
            found.append(entry(candidate, point, goal))
    return found


def outcome_of(check: Json) -> Json | None:
    """Of a trial of --verify, on whichever server it ran. None if it failed."""
    figures: Json | None = check["measured"] or check.get(ON_ENGINE)
    return figures

"""Tries the best settings on a real server, and fits the simulator to what it measured."""

import dataclasses
import json
from collections.abc import Callable, Sequence

from foothill._io import secrets
from foothill._io.reading import Json
from foothill._serving import metrics
from foothill._serving.calibration import fit_runs
from foothill._serving.fits import Fit, Subject
from foothill._serving.fitting import Observation
from foothill._serving.runs import Setup, in_columns
from foothill._serving.workload import Requests, make_load, make_requests
from foothill._tuning.entries import ON_ENGINE, entry, outcome_of
from foothill._tuning.goal import Bounds
from foothill._tuning.question import Question
from foothill._tuning.recipe import recipes
from foothill._tuning.rig import Rig
from foothill._tuning.search import Result, distinct_best
from foothill._tuning.study import Study, digest

_SAME_LENGTHS = 0.1


@dataclasses.dataclass(frozen=True)
class Verification:
    checks: list[Json]  # the best as measured first
    fits: list[Fit]  # the same constants, for each deployment that was measured
    errors: Json | None  # of the simulator on these runs, before the fit and after
    runs: dict[Subject, list[Observation]]


def _brief(figures: Json, bounds: Bounds) -> Json:
    latencies = {f"{name}_ms": figures.get(f"{bounds.statistic}_{name}_ms") for name in ("ttft", "tpot")}
    is_within = max(bounds.strains(**latencies).values(), default=0) <= 1 and not figures["failed"]
    is_known = all(latency is not None or getattr(bounds, name) is None for name, latency in latencies.items())
    return {**figures, **latencies, "meets_bounds": is_within and is_known}


def _as_served(requests: Requests, measured: Json) -> Requests:
    """A benchmark command may send other lengths than the search assumed."""
    lengths = {f"{side}_len": measured[f"total_{side}_tokens"] / measured["completed"] for side in ("input", "output")}
    assumed = requests.trace.inputs.mean(), requests.trace.outputs.mean()
    if min(lengths.values()) < 1 or all(
        abs(real - ours) < _SAME_LENGTHS * ours for real, ours in zip(lengths.values(), assumed, strict=True)
    ):
        return requests
    pace = requests.load.model_dump(include={"concurrency", "rate", "burstiness", "length_spread", "ramp_to", "ramp"})
    return make_requests(make_load({"requests": measured["completed"], **lengths, **pace}))


def _other_lengths(served: Requests, asked: Requests) -> str:
    real, ours = (f"{each.trace.inputs.mean():,.0f} and {each.trace.outputs.mean():,.0f}" for each in (served, asked))
    return f"its prompts and answers had {real} tokens, not {ours}"


def verify(
    results: Sequence[Result],
    count: int,
    rig: Rig,
    question: Question,
    study: Study,
    announce: Callable[[str], None],
) -> Verification:
    model, simulator, goal = question.model, question.simulator, question.goal
    chosen = distinct_best(results, count)
    checks, observed, title = [], [], "Engine trial" if rig.is_virtual else "Real trial"
    for number, result in enumerate(chosen, 1):
        candidate, point = result.candidate, result.trial.best
        assert point is not None
        requests = goal.requests(point.level)
        key = json.dumps([candidate.key, point.level, repr(rig)])
        made = recipes(model, candidate, simulator, requests.longest)
        commands = digest([repr(made), rig.scripts()])
        record = dict(study.measurement(key) or {})
        if not (is_kept := bool(record) and record.pop("commands", commands) == commands):
            announce(f"{title} {number} of {len(chosen)}: {candidate.label}")
            settings = simulator.complete(candidate.settings, requests.longest)
            record = rig.measure(model, settings, candidate, made, requests)
            if record["error"] is None:
                study.keep_measurement(key, record | {"commands": commands})
        measured, predicted = record["measured"], entry(candidate, point, goal)
        served = _as_served(requests, measured) if measured else requests
        record["note"] = record.get("note") or (None if served is requests else _other_lengths(served, requests))
        if record["note"]:
            announce(f"{title} {number}: {record['note']}")
        figures = measured and _brief(measured, goal.bounds)
        checks.append(
            {
                **{name: predicted.pop(name) for name in ("label", "settings", "load")},
                **record,
                "command": record["command"] and secrets.in_words(record["command"]),
                "from_study": is_kept,
                "predicted": predicted,
                "measured": None if rig.is_virtual else figures,
                **({ON_ENGINE: figures} if rig.is_virtual else {}),
                "recalibrated": None,
            }
        )
        if measured and not measured["failed"] and not rig.is_virtual:
            setup = Setup(simulator, candidate.settings, served)
            observed.append((checks[-1], Observation(setup, in_columns(measured))))

    def rank(check: Json) -> tuple[bool, float]:
        measured = outcome_of(check) or {"meets_bounds": False, "output_throughput": 0}
        return measured["meets_bounds"], measured["output_throughput"] or 0

    checks.sort(key=rank, reverse=True)
    if not observed:
        return Verification(checks, [], None, {})
    announce("Fitting the simulator to the real trials")
    runs: dict[Subject, list[Observation]] = {}
    for _, each in observed:
        runs.setdefault(simulator.subject(each.setup.settings), []).append(each)
    fit, errors = fit_runs(next(iter(runs)), [each for _, each in observed], simulator.fits)
    for check, each in observed:
        run = simulator.run(each.setup.settings, each.setup.requests, fit.constants)
        check["recalibrated"] = _brief(metrics.summarise(metrics.timings_of(run)), goal.bounds)
    return Verification(checks, [fit.model_copy(update={"subject": subject}) for subject in runs], errors, runs)

"""The JSON document of `tune`: the best settings, ready to use, and why no more is to be had."""

from collections.abc import Sequence

from foothill._io import secrets
from foothill._io.reading import Json
from foothill._io.units import counted
from foothill._serving import metrics, ranges
from foothill._serving.settings import Settings
from foothill._serving.simulation import describe_requests, heading, verdict
from foothill._tuning.entries import entry, frontier, trial_entries
from foothill._tuning.placement import server_cards
from foothill._tuning.question import Question
from foothill._tuning.recipe import recipes
from foothill._tuning.script import script
from foothill._tuning.search import Result, best_by_kind
from foothill._tuning.trial import Judge, Point, Trial

# Times the best load: the far ones fill the frontier, and the near ones may find a peak that the trial passed over.
_SWEEP = (1 / 32, 1 / 8, 0.25, 0.375, 0.5, 0.65, 0.8, 0.9, 0.95, 1.03, 1.06, 1.12, 1.25, 1.5, 2)
_NEARBY = 1.5


def _swept(result: Result, judge: Judge) -> Result:
    dial, point = judge.goal.dial, result.trial.best
    if dial is None or point is None or point.level is None:
        return result
    levels = {dial.nearest(point.level * factor) for factor in _SWEEP} - {each.level for each in result.trial.points}
    points = [*result.trial.points, *judge.points(result.candidate.settings, sorted(levels))]
    return Result(result.position, result.candidate, result.trial.model_copy(update={"points": points}))


def _breach(point: Point, question: Question) -> str:
    bounds = question.goal.bounds
    if point.cause == "rejections":
        return f"{1 - point.success_rate:.0%} of the requests are rejected"
    if point.cause == "overload":
        return "requests arrive faster than they end"
    latency, bound = (getattr(each, f"{point.cause}_ms") for each in (point, bounds))
    return f"{bounds.statistic} {point.cause.upper()} is {latency:,.1f} ms, against a bound of {bound:,g}"


def _why(trial: Trial, point: Point, question: Question) -> str:
    dial = question.goal.dial
    if not point.meets_bounds:
        return f"No setting meets the bounds: at the nearest, {_breach(point, question)}."
    if dial is None or point.level is None:
        return "The load was given, and is carried within the bounds."
    beyond = [each for each in trial.points if (each.level or 0) > point.level]
    if not beyond:
        return f"The bounds allow the highest {dial.name} that could be tried, {point.level:g}."
    misses = [each for each in beyond if not each.meets_bounds and (each.level or 0) <= _NEARBY * point.level]
    nearest = min(misses or beyond, key=lambda each: each.level or 0)
    if nearest.meets_bounds:
        return f"The server is saturated: at {dial.name} {nearest.level:g} it gives no more throughput."
    return f"At {dial.name} {nearest.level:g}, {_breach(nearest, question)}."


def answer(question: Question, results: Sequence[Result], on_fewer_cards: Sequence[Result]) -> Json:
    """Some result must have run."""
    goal, simulator = question.goal, question.simulator
    judge = Judge(simulator, goal)
    top = max(range(len(results)), key=lambda at: results[at].trial.merit)
    winner = _swept(results[top], judge)
    results = [*results[:top], winner, *results[top + 1 :]]
    candidate, point = winner.candidate, winner.trial.best
    assert point is not None
    run = judge.run(candidate.settings, point.level)
    timings = metrics.timings_of(run)
    found = verdict(simulator, run, timings, question.notes)
    why = _why(winner.trial, point, question)
    if point.meets_bounds and (misses := [each for each in on_fewer_cards if each.trial.best]):
        miss = max(misses, key=lambda each: each.trial.merit)
        assert miss.trial.best is not None
        why += f" On {counted(miss.candidate.settings.cards, 'card')}, at best {_breach(miss.trial.best, question)}."
    made = recipes(question.model, candidate, simulator, run.requests.longest)
    values, configs = map(secrets.in_data, (dict(candidate.values), [recipe.config for recipe in made]))
    chosen = {**metrics.summarise(timings), **entry(candidate, point, goal), "values": values}
    chosen = ranges.with_ranges(chosen, found["error_band"])

    def ranged(other: Json) -> Json:
        if other["label"] == chosen["label"]:
            return ranges.with_ranges(other, found["error_band"])
        settings = Settings.model_validate(other["settings"])
        return ranges.with_ranges(other, ranges.band_for(simulator, settings, ranges.is_host_bound(run)))

    kinds = {kind: ranged(entry(each.candidate, each.trial.best, goal)) for kind, each in best_by_kind(results).items()}
    return {
        **heading("tuning", simulator, run.settings),
        "fewest_cards": candidate.settings.cards if question.wants_fewest_cards and point.meets_bounds else None,
        "bounds": goal.bounds.model_dump(),
        "workload": describe_requests(run.requests),
        "best": chosen if point.meets_bounds else None,
        "nearest_miss": None if point.meets_bounds else chosen,
        "best_aggregated": None if candidate.settings.role else kinds.get(False),
        "best_disaggregated": kinds.get(True),
        "command": script(made, server_cards(simulator.costs.chip)),
        "mindie_config": configs[-1],
        "prefill_mindie_config": configs[0] if len(made) > 1 else None,
        **found,
        "limit": found["limit"] | {"text": f"{why} {found['limit']['text']}"},
        "frontier": list(map(ranged, frontier(results, goal))),
        "trials": list(map(ranged, trial_entries([*on_fewer_cards, *results], goal))),
    }

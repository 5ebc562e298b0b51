"""`foothill simulate`: one run, as a JSON document."""

from collections.abc import Mapping, Sequence
from typing import Any

from foothill._io import progress
from foothill._io.reading import Json
from foothill._serving import diagnosis, metrics, ranges
from foothill._serving.groups import Group, doubts, groups_of, in_order, run_together
from foothill._serving.options import split
from foothill._serving.settings import Settings, make_settings
from foothill._serving.simulator import Simulated, Simulator
from foothill._serving.workload import Load, Requests, make_load, make_requests

FORMAT = 1


def simulate(
    model: str | None = None,
    *,
    device: str | None = None,
    calibration: str | None = None,
    goodput: Sequence[str] | None = None,
    groups: Sequence[Mapping[str, Any]] | None = None,
    **options: Any,
) -> Json:
    """Predicts a server's latency and throughput. `goodput` has bounds in milliseconds, such as `ttft:500`.

    `groups` are further instances behind the same router: each has settings, and may have a `device`.
    """
    given, load = split(options)
    offered, bounds, model = make_load(load), metrics.parse_goodput(goodput or ()), given.model_or(model)
    simulator = Simulator.load(model, device, calibration, given=given)
    simulator.on_progress = progress.report
    values, requests = simulator.as_measured(given.values), _requests_of(offered)
    members = in_order(groups_of(simulator, values, groups, calibration)) if groups else []
    run = run_together(members, requests) if members else simulator.run(make_settings(values), requests)
    chips = [each.simulator.costs.chip.name for each in members] or [simulator.costs.chip.name] * len(run.pools)
    timings = metrics.timings_of(run)
    # A closed loop is given more requests than its window can take, and those that it never sent are none.
    spare = int((run.outcome.fates == metrics.UNSENT).sum()) if not (offered.requests or offered.workload) else 0
    workload = describe_requests(run.requests) | {"requests": len(run.requests.trace) - spare}
    found = verdict_on(members or [Group(simulator, run.settings)], run, timings, given.notes)
    return {
        **heading("simulation", simulator, run.settings),
        "device": " + ".join(dict.fromkeys(chips)),
        "settings": run.settings.document(),
        "workload": workload,
        "model_id": model,
        "num_prompts": workload["requests"],
        "request_rate": offered.rate if offered.is_paced else run.requests.trace.rate or "inf",
        "max_concurrency": offered.concurrency,
        **ranges.with_ranges(metrics.summarise(timings, bounds), found["error_band"]),
        "max_output_tokens_per_s": run.outcome.peak_tokens_in_a_second if run.settings.streams else 0,
        "max_concurrent_requests": run.outcome.peak_in_flight,
        "rejected": metrics.refusals(run),
        "unfinished": sum(int((run.outcome.fates == fate).sum()) for fate in metrics.UNFINISHED) - spare,
        **found,
        "pools": [
            pool | {"device": chip} for pool, chip in zip(diagnosis.pool_figures(run, timings), chips, strict=True)
        ],
        "distributions": metrics.distributions(timings),
        "series": metrics.series(run),
    }


def _requests_of(load: Load) -> Requests:
    if load.workload is None:
        return make_requests(load)
    from foothill._serving.readers.traces import trace_of  # slow to import

    return make_requests(load, trace_of(load))


def heading(kind: str, simulator: Simulator, settings: Settings) -> Json:
    return {
        "format": FORMAT,
        "kind": kind,
        "model": simulator.model.name,
        "device": simulator.device,
        "engine": settings.engine,
        "cards": settings.cards,
    }


def describe_requests(requests: Requests) -> Json:
    return requests.load.document() | {
        "requests": len(requests.trace),
        "mean_input_len": float(requests.trace.inputs.mean()),
        "mean_output_len": float(requests.trace.outputs.mean()),
        "arrival_span_s": float(requests.seconds[-1]),
    }


def verdict_on(groups: Sequence[Group], run: Simulated, timings: metrics.Timings, notes: Sequence[str]) -> Json:
    """The ranges are those of the last group, which decodes."""
    *others, last = in_order(groups)
    found = verdict(last.simulator, run, timings, notes)
    more = [diagnosis.note("chip", text) for text in dict.fromkeys(doubts(others))]
    return found | {"warnings": found["warnings"] + [each for each in more if each not in found["warnings"]]}


def verdict(simulator: Simulator, run: Simulated, timings: metrics.Timings, notes: Sequence[str]) -> Json:
    """What limits a run, what to beware of, and how far to trust it."""
    warnings = diagnosis.warnings_of(run, timings) + [diagnosis.note("not_simulated", text) for text in notes]
    asked, used = simulator.given.values.get("block_size"), run.settings.block_size
    if asked and str(asked) != str(used):
        warnings.append(diagnosis.note("block_size", f"vllm-ascend sets the block size to {used} here, not {asked}."))
    if simulator.model.multimodal and not (run.requests.load.images or run.settings.text_only):
        warnings.append(diagnosis.note("no_images", "The prompts are text alone; --images adds some to each."))
    band = ranges.band_of(simulator, run)
    warnings += ranges.doubts(simulator, run, band)
    return {"limit": diagnosis.limit_of(run, timings), "warnings": warnings, "error_band": band}

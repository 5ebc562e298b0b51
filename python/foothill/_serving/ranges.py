"""How far to trust a simulated run: a range beside each figure, and what would narrow it."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from foothill._io.reading import Json
from foothill._llm.deployment import caveats
from foothill._serving.constants import FEWEST_RUNS, error_band
from foothill._serving.diagnosis import note
from foothill._serving.fits import Fit, nearest_fit
from foothill._serving.settings import Settings
from foothill._serving.simulator import Simulated, Simulator

# The figures that have a range, in the benchmark's names and in a table's.
_LATENCY = re.compile(r"(?:(?:mean|median|p\d+)_)?(ttft|tpot|itl|e2el?)(?:_mean|_p\d+)?_ms")
_RATE = re.compile(r"\w+_(throughput|tok_s)")
_UNIT = re.compile(r"(_ms|_tok_s|_s)?$")
_NEARLY = 0.75


def range_name(figure: str) -> str:
    return _UNIT.sub(r"_range\1", figure, count=1)


def _factors(figure: str, ranges: Mapping[str, list[float]]) -> list[float] | None:
    if _RATE.fullmatch(figure):
        return ranges["throughput"]
    if figure in ("duration", "duration_s"):
        return [1 / factor for factor in reversed(ranges["throughput"])]
    if not (latency := _LATENCY.fullmatch(figure)):
        return None
    if latency[1].startswith("e2e"):
        return [min(ranges["ttft"][0], ranges["tpot"][0]), max(ranges["ttft"][1], ranges["tpot"][1])]
    return ranges["ttft" if latency[1] == "ttft" else "tpot"]


def with_ranges(figures: Mapping[str, Any], band: Json) -> Json:
    found = {}
    for name, value in figures.items():
        found[name] = value
        if factors := _factors(name, band["range"]):
            found[range_name(name)] = None if value is None else [value * factor for factor in factors]
    return found


def _own_fit(simulator: Simulator, settings: Settings) -> Fit | None:
    subject = simulator.subject(settings)
    fit = nearest_fit(simulator.fits, subject)
    return fit if fit and fit.subject == subject else None


def band_for(simulator: Simulator, settings: Settings, is_host_bound: bool) -> Json:
    """One run of a deployment is enough to tell what its host is like."""
    fit = _own_fit(simulator, settings)
    return error_band(fit.runs >= FEWEST_RUNS, fit.errors) if fit else error_band(False, {}, is_host_bound)


def is_host_bound(run: Simulated) -> bool:
    """Or so nearly that many a host would be."""
    totals = run.outcome.pools[-1]
    return totals.host_seconds > _NEARLY * totals.device_seconds


def _paced(run: Simulated, capacity: list[float]) -> list[float]:
    """While a server has room, the arrivals set its throughput, and only the wait for the last answers varies."""
    outcome, load, sending = run.outcome, run.requests.load, float(run.requests.seconds[-1])
    seconds = max(sending, float(outcome.end_seconds.max()))
    uses = [outcome.peak_in_flight / (load.concurrency or math.inf)]
    for pool, settings, totals in zip(run.pools, run.settings.pools, outcome.pools, strict=True):
        batch = totals.batched_sequences / max(totals.steps * pool.ranks, 1) / (settings.max_num_seqs or 1)
        uses += [totals.peak_cache_use, batch, totals.prefill_seconds / pool.instances / seconds]
    waiting = max(seconds - sending, outcome.in_flight_seconds / len(run.requests.trace))
    low, high = (seconds / max(seconds + waiting * (1 / each - 1), seconds * max(uses) / each) for each in capacity)
    return [min(1, max(low, capacity[0])), max(1, min(high, capacity[1]))]


def band_of(simulator: Simulator, run: Simulated) -> Json:
    band = band_for(simulator, run.settings, is_host_bound(run))
    if run.requests.seconds[-1]:
        band["range"]["throughput"] = [round(end, 2) for end in _paced(run, band["range"]["throughput"])]
    return band


def _host_measurement(simulator: Simulator, run: Simulated) -> str:
    """Short prompts at the run's own batch size leave little but the step that the host sets."""
    totals, pool = run.outcome.pools[-1], run.pools[-1]
    clients = max(1, round(pool.instances * totals.batched_sequences / max(totals.steps, 1)))
    return (
        "The host decides how long a step takes, and hosts differ, so the ranges are wider. One run against the real "
        f"server narrows them most: `vllm bench serve --model {simulator.model.name} --dataset-name random "
        f"--random-input-len 128 --random-output-len 256 --ignore-eos --max-concurrency {clients} --num-prompts "
        f"{4 * clients} --save-result --result-filename host.json`. Give host.json and the server's settings to "
        "`foothill calibrate`."
    )


def _unmeasured(simulator: Simulator, run: Simulated) -> list[str]:
    settings = run.settings
    features = {
        "a pipeline": any(pool.pp > 1 for pool in settings.pools),
        "experts across data-parallel ranks": any(
            pool.dp > 1 and simulator.expert_groups(pool) > 1 for pool in settings.pools
        ),
        "speculation": settings.draft_tokens > 0,
        "context parallelism": any((pool.dcp or 1) * (pool.pcp or 1) > 1 for pool in settings.pools),
        "pooling": settings.pooling,
        "one pool alone": settings.role,
        "images": run.requests.load.images,
    }
    return [feature for feature, is_used in features.items() if is_used]


def unbacked(simulator: Simulator, run: Simulated) -> Iterator[dict[str, str]]:
    yield from (note("chip", text) for text in caveats(simulator.model, run.settings.quant, simulator.costs.chip))
    fit = _own_fit(simulator, run.settings)
    if not (fit and fit.runs >= FEWEST_RUNS) and (features := _unmeasured(simulator, run)):
        text = f"No run behind the constants has {' or '.join(features)}, so the error may be larger."
        yield note("unmeasured", text)


def doubts(simulator: Simulator, run: Simulated, band: Json) -> Iterator[dict[str, str]]:
    """Why the band is as wide as it is, or may be too narrow."""
    yield from unbacked(simulator, run)
    if fit := _own_fit(simulator, run.settings):
        if fit.runs < FEWEST_RUNS:
            text = (
                f"The calibration has fewer than {FEWEST_RUNS} runs of this deployment, so the wider error band holds."
            )
            yield note("few_runs", text)
    elif fit := nearest_fit(simulator.fits, simulator.subject(run.settings)):
        text = f"The constants were fitted to another deployment ({fit.subject}), so the wider error band holds."
        yield note("other_calibration", text)
    elif simulator.fits:
        yield note("other_calibration", "The calibration is of another engine or release, and is not used.")
    if band["host_decides"]:
        yield note("measure_host", _host_measurement(simulator, run))

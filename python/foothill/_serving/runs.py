"""Runs that were measured on real servers, and their prediction."""

import contextlib
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from foothill._io.errors import InputError
from foothill._serving import metrics
from foothill._serving.constants import Constants
from foothill._serving.settings import Settings, make_settings
from foothill._serving.simulator import Simulated, Simulator
from foothill._serving.workload import Load, Requests, make_requests

MOST_RUNS = 10_000  # of a file
_LEAST_SHARE_IN_FLIGHT = 0.4

# The columns of a table of runs, and what `vllm bench serve` calls them.
COLUMNS = {
    **{
        f"{name}_{column}_ms": f"{statistic}_{bench_name}_ms"
        for name, bench_name in (("ttft", "ttft"), ("tpot", "tpot"), ("itl", "itl"), ("e2e", "e2el"))
        for column, statistic in zip(("mean", "p50", "p90", "p99"), metrics.STATISTICS, strict=True)
    },
    "duration_s": "duration",
    "output_tok_s": "output_throughput",
    "total_tok_s": "total_token_throughput",
}
# Each is scored on the first of its columns that a run has.
SCORED: dict[str, tuple[str, ...]] = {
    "tpot": ("tpot_mean_ms", "tpot_p50_ms"),
    "throughput": ("output_tok_s", "total_tok_s"),
    "ttft": ("ttft_mean_ms", "ttft_p50_ms"),
}

Figures = dict[str, float | None]


@dataclasses.dataclass(frozen=True)
class Setup:
    simulator: Simulator
    settings: Settings
    workload: Requests | Load  # a load's requests are made anew for each use, as they may take tens of megabytes
    is_layout_assumed: bool = False

    @property
    def load(self) -> Load:
        return self.workload if isinstance(self.workload, Load) else self.workload.load

    @property
    def requests(self) -> Requests:
        return make_requests(self.workload) if isinstance(self.workload, Load) else self.workload

    def run(self, constants: Constants | None = None) -> Simulated:
        return self.simulator.run(self.settings, self.requests, constants)

    def predict(self, constants: Constants | None = None) -> Figures:
        return figures_of(self.run(constants))


def figures_of(run: Simulated) -> Figures:
    figures = metrics.summarise(metrics.timings_of(run))
    if not figures["completed"]:
        raise InputError(f"no simulated request completes ({', '.join(metrics.refusals(run)) or 'window too short'})")
    return in_columns(figures)


@dataclasses.dataclass(frozen=True)
class Run:
    file: str
    line: int
    id: str
    group: str
    measured: Figures
    setup: Setup | None
    reason: str | None = None  # why there is no setup
    remarks: Sequence[str] = ()  # on how it was read

    def notes(self) -> list[str]:
        if self.setup is None or not self.setup.is_layout_assumed:
            return list(self.remarks)
        tp = self.setup.settings.tp
        assumed = f"Runs that give no layout were taken for tp {tp}, the least that holds the model; give --tp."
        return [*self.remarks, assumed]


def _seconds(measured: Figures, requests: Requests) -> tuple[float, float] | None:
    """Of a request, and of the run. By Little's law their ratio is the share of its requests that is in flight."""
    outputs = requests.trace.outputs
    ttft, tpot, whole = (measured[f"{name}_mean_ms"] or measured[f"{name}_p50_ms"] for name in ("ttft", "tpot", "e2e"))
    whole = whole or (ttft and tpot and ttft + tpot * (float(outputs.mean()) - 1))
    seconds = measured["duration_s"] or (measured["output_tok_s"] and float(outputs.sum()) / measured["output_tok_s"])
    return (whole / 1e3, seconds) if whole and seconds else None


def evident_rate(measured: Figures, requests: Requests) -> float | None:
    """Where far fewer requests were in flight than the client allowed, a rate held them back."""
    count, (each, whole) = len(requests.trace), _seconds(measured, requests) or (1, 1)
    allowed = min(requests.load.concurrency or count, count)
    return count / (whole - each) if count * each / whole < _LEAST_SHARE_IN_FLIGHT * allowed else None


def check_all_at_once(measured: Figures, requests: Requests, remedy: str, needs_proof: bool) -> None:
    """For a run that names no load. Requests that are sent together are in flight for much of the run."""
    share = seconds[0] / seconds[1] if (seconds := _seconds(measured, requests)) else None
    if share is None and needs_proof:
        raise InputError(f"it names no rate or concurrency; {remedy}")
    if share is not None and share < _LEAST_SHARE_IN_FLIGHT:
        count = len(requests.trace)
        shown = f"its figures show about {share * count:.0f} of its {count:,} requests in flight"
        raise InputError(f"it names no rate or concurrency, and {shown}; {remedy}")


def setup_of(simulator: Simulator, values: Mapping[str, Any], requests: Requests) -> Setup:
    """The run took place, so the model did fit. Without a layout, it is taken to be the smallest that holds it."""
    workload = requests if requests.load.workload else requests.load
    settings = make_settings(simulator.as_measured(values), "")
    has_layout = any(values.get(name) for name in ("tp", "dp", "ep", "pp"))
    layouts = [settings] if has_layout else [settings.replace(tp=1 << power) for power in range(6)]
    for each in (*layouts, settings.replace(memory_fraction=1)):
        with contextlib.suppress(InputError):
            caches = simulator.caches(simulator.complete(each, requests.longest))
            if all(cache.longest >= requests.longest for cache in caches):
                return Setup(simulator, each, workload, not has_layout)
    return Setup(simulator, settings, workload)


def in_columns(figures: Mapping[str, Any]) -> Figures:
    return {column: figures.get(name) for column, name in COLUMNS.items()}


def ratios(predicted: Figures, measured: Figures, figures: Mapping[str, Sequence[str]] = SCORED) -> dict[str, float]:
    """Predicted over measured, for each of the figures that both have."""
    found: dict[str, float] = {}
    for name, columns in figures.items():
        for column in columns:
            if name not in found and (ours := predicted[column]) and (theirs := measured[column]):
                found[name] = ours / theirs
    return found

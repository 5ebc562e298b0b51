"""A run's figures, under the names and definitions of `vllm bench serve`. Simulated and real runs share them."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from foothill._io.errors import InputError
from foothill._serving.simulator import Simulated
from foothill._serving_core import Fate

UNSENT, COMPLETED = int(Fate.unsent), int(Fate.completed)
UNFINISHED = (UNSENT, int(Fate.cut_off))
REFUSALS = {int(fate): fate.name for fate in (Fate.too_long, Fate.exceeds_kv_cache, Fate.queue_full)}

_PERCENTS = {"median": 50, "p90": 90, "p99": 99}
STATISTICS = ("mean", *_PERCENTS)
_BOUNDED = ("ttft", "tpot", "e2el")
_PERCENTILES = [*range(100), 99.5, 99.9, 100]

Floats = NDArray[np.float64]


@dataclasses.dataclass(frozen=True)
class Timings:
    """Of the completed requests, in seconds."""

    ttft: Floats
    e2el: Floats
    inputs: NDArray[Any]
    outputs: NDArray[Any]
    gaps: Floats  # rows of a time between chunks and how often it occurred, ascending
    duration: float
    failed: int

    @property
    def tpot(self) -> Floats:
        """0 for an answer of one token."""
        each: Floats = (self.e2el - self.ttft) / np.maximum(self.outputs - 1, 1)
        return each

    def per_second(self, count: int) -> float:
        return count / self.duration if self.duration else 0

    def milliseconds(self, name: str, statistic: str) -> float | None:
        """One figure of `summarise`, of ttft or tpot."""
        values = self.ttft if name == "ttft" else self.tpot[self.outputs > 1]
        if not len(values):
            return None
        return 1e3 * float(values.mean() if statistic == "mean" else np.percentile(values, _PERCENTS[statistic]))

    def latencies(self) -> dict[str, tuple[Floats, Floats]]:
        """Ascending milliseconds, each with its count."""
        each = {"ttft": self.ttft, "tpot": self.tpot[self.outputs > 1], "e2el": self.e2el}
        counted = {name: (1e3 * np.sort(values), np.ones(len(values))) for name, values in each.items()}
        return counted | {"itl": (1e3 * self.gaps[:, 0], self.gaps[:, 1])}


def timings_of(run: Simulated) -> Timings:
    outcome = run.outcome
    done = outcome.fates == COMPLETED
    sent, ended = outcome.sent_seconds[done], outcome.end_seconds[done]
    counts = np.bincount(outcome.fates, minlength=len(Fate.__members__)).tolist()
    was_stopped = any(counts[fate] for fate in UNFINISHED)
    return Timings(
        ttft=outcome.first_token_seconds[done] - sent,
        e2el=ended - sent,
        inputs=outcome.input_tokens[done],
        outputs=outcome.output_tokens[done] * run.settings.streams,
        gaps=outcome.gaps,
        duration=float((was_stopped and run.requests.load.window) or ended.max(initial=0)),
        failed=sum(counts[fate] for fate in REFUSALS),
    )


def _percentiles(values: Floats, counts: Floats, percents: Sequence[float]) -> list[float]:
    """Interpolated linearly, as if each value stood there `count` times."""
    ends = np.cumsum(counts)
    positions = np.asarray(percents) / 100 * (ends[-1] - 1)
    low, high = (values[np.searchsorted(ends, edge(positions), side="right")] for edge in (np.floor, np.ceil))
    return [float(value) for value in low + (high - low) * (positions % 1)]


def summarise(timings: Timings, goodput: Mapping[str, float] | None = None) -> dict[str, Any]:
    """`goodput` bounds ttft, tpot or e2el, in milliseconds."""
    inputs, outputs = int(timings.inputs.sum()), int(timings.outputs.sum())
    good = np.ones(len(timings.ttft), bool)
    for name, bound in (goodput or {}).items():
        good &= 1e3 * getattr(timings, name) <= bound
    figures: dict[str, Any] = {
        "duration": timings.duration,
        "completed": len(timings.ttft),
        "failed": timings.failed,
        "total_input_tokens": inputs,
        "total_output_tokens": outputs,
        "request_throughput": timings.per_second(len(timings.ttft)),
        "request_goodput": timings.per_second(int(good.sum())) if goodput else None,
        "output_throughput": timings.per_second(outputs),
        "total_token_throughput": timings.per_second(inputs + outputs),
    }
    for name, (values, counts) in timings.latencies().items():
        found: Sequence[float | None] = [None] * 5
        if len(values):
            mean = float(np.average(values, weights=counts))
            deviation = float(np.average((values - mean) ** 2, weights=counts)) ** 0.5
            found = [mean, *_percentiles(values, counts, list(_PERCENTS.values())), deviation]
        figures |= {
            f"{statistic}_{name}_ms": value for statistic, value in zip((*STATISTICS, "std"), found, strict=True)
        }
    return figures


def distributions(timings: Timings) -> dict[str, Any]:
    curves = {
        f"{name}_ms": _percentiles(values, counts, _PERCENTILES) if len(values) else []
        for name, (values, counts) in timings.latencies().items()
    }
    return {"percentiles": _PERCENTILES, **curves}


def series(run: Simulated) -> dict[str, list[float]]:
    samples = run.outcome.samples
    seconds = [sample.seconds for sample in samples]
    tokens = np.diff([sample.output_tokens for sample in samples], prepend=0) * run.settings.streams
    return {
        "seconds": seconds,
        "waiting": [sample.waiting for sample in samples],
        "running": [sample.running for sample in samples],
        "kv_used": [sample.cache_use for sample in samples],
        "output_tokens_per_s": (tokens / np.maximum(np.diff(seconds, prepend=0), 1e-9)).tolist(),
    }


def refusals(run: Simulated) -> dict[str, int]:
    counts = {reason: int((run.outcome.fates == fate).sum()) for fate, reason in REFUSALS.items()}
    return {reason: count for reason, count in counts.items() if count}


def queue_growth(run: Simulated, timings: Timings) -> tuple[float, float] | None:
    """The mean TTFT of the first and the last quarter, if a paced workload's queue grows without end."""
    quarter = len(timings.ttft) // 4
    if run.requests.trace.seconds is None or quarter < 10:
        return None
    early, late = float(timings.ttft[:quarter].mean()), float(timings.ttft[-quarter:].mean())
    return (early, late) if late > 3 * early and late > 0.05 * timings.duration else None


def parse_goodput(words: Sequence[str]) -> dict[str, float]:
    bounds = {}
    for word in " ".join(words).replace(",", " ").split():
        name, _, number = word.lower().partition(":")
        try:
            bounds[name] = float(number)
        except ValueError:
            bounds[name] = 0
        if name not in _BOUNDED or not bounds[name] > 0:
            raise InputError(f"--goodput {word}: write ttft:MS, tpot:MS or e2el:MS")
    return bounds

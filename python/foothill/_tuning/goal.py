"""What a search is after: the bounds, and the loads at which a server may meet them."""

import dataclasses
import math
from typing import Annotated, Any, Literal

import pydantic

from foothill._serving.workload import Load, Requests, Trace, make_requests

Bound = Annotated[float, pydantic.Field(gt=0, allow_inf_nan=False)]

MOST_CONCURRENCY = 1 << 14
_RATES = 1e-3, 1e4
# Where the user gives no number of requests, a run is so many times as long as one request.
_TURNS = 5
PREFILL_TURNS = 50  # prompts alone are quick to simulate, and the waits of the first turn are half as long as the rest
_FEWEST_REQUESTS = 200
_MOST_REQUESTS = _TURNS * MOST_CONCURRENCY
_SHORTEST_SECONDS = 60
_USUAL_TPOT_MS = 50
# Of an abridged workload, for every eight cards.
_ABRIDGED_TOKENS = 400_000
_FEWEST_ABRIDGED = 400  # requests
_PROMPT_TOKENS_A_TOKEN = 16  # that take as long to simulate as one output token


class Bounds(pydantic.BaseModel, frozen=True):
    ttft_ms: Bound | None = None
    tpot_ms: Bound | None = None
    statistic: Literal["mean", "median", "p90", "p99"] = "mean"

    def strains(self, ttft_ms: float | None, tpot_ms: float | None) -> dict[str, float]:
        """Each bounded latency over its bound."""
        pairs = {"ttft": (ttft_ms, self.ttft_ms), "tpot": (tpot_ms, self.tpot_ms)}
        return {name: (latency or 0) / bound for name, (latency, bound) in pairs.items() if bound}


@dataclasses.dataclass(frozen=True)
class Dial:
    """The part of the load that is searched."""

    name: Literal["concurrency", "rate"]
    lowest: float
    highest: float
    step: int = dataclasses.field(default=1, repr=False)  # of a concurrency

    def nearest(self, level: float) -> float:
        """Rates have three digits, so that they can be typed."""
        even = round(level / self.step) * self.step if self.name == "concurrency" else float(f"{level:.3g}")
        return min(max(even, self.lowest), self.highest)


def dial_for(load: Load, trace: Trace | None) -> Dial | None:
    """None if the user has given the load."""
    if load.concurrency or load.rate or load.arrival == "burst":
        return None
    if load.arrival or load.burstiness != 1 or (trace is not None and trace.rate):
        return Dial("rate", *_RATES)
    return Dial("concurrency", 1, min(load.requests or MOST_CONCURRENCY, len(trace or ()) or MOST_CONCURRENCY))


@dataclasses.dataclass(frozen=True)
class Goal:
    bounds: Bounds
    load: Load
    trace: Trace | None
    dial: Dial | None
    turns: int = _TURNS

    def at(self, level: float | None) -> Load:
        """`level` is the dial's."""
        if self.dial is None or level is None:
            return self.load
        return self.load.replace(**{self.dial.name: round(level) if self.dial.name == "concurrency" else level})

    def requests(self, level: float | None) -> Requests:
        load = self.at(level)
        if load.requests is None and load.output_len is not None and not load.window:
            seconds = max(_SHORTEST_SECONDS, _TURNS * load.output_len * (self.bounds.tpot_ms or _USUAL_TPOT_MS) / 1e3)
            counts = [max(math.ceil(load.rate * seconds), _FEWEST_REQUESTS)] if load.rate and load.is_paced else []
            if load.concurrency:  # in whole turns, as a last one that is half empty would count against it
                counts.append(load.concurrency * max(self.turns, math.ceil(_FEWEST_REQUESTS / load.concurrency)))
            if counts:
                load = load.replace(requests=min(*counts, _MOST_REQUESTS))
        return make_requests(load, self.trace)

    def abridged(self, cards: int) -> "Goal | None":
        """With a part of the workload, if it is too long to run at many loads for each of many servers."""
        if self.dial is None or (self.trace is None and self.load.requests is None):
            return None
        whole = self.requests(self.dial.lowest).trace
        work = float(whole.outputs.mean() + whole.inputs.mean() / _PROMPT_TOKENS_A_TOKEN)
        count = max(_FEWEST_ABRIDGED, round(_ABRIDGED_TOKENS / work)) * max(1, cards // 8)
        if len(whole) < 2 * count:
            return None
        if self.trace is None:
            return dataclasses.replace(self, load=self.load.replace(requests=count))
        excerpt = self.trace.first(len(whole)).excerpt(count)
        return dataclasses.replace(self, load=self.load.replace(requests=None), trace=excerpt)

    def longest_request(self) -> int:
        """At any load. Sampled lengths have a longer tail in a longer run."""
        return self.requests(self.dial.highest if self.dial else None).longest

    def identity(self) -> list[Any]:
        """How the trace was read shows in the trace."""
        trace = self.trace and [*dataclasses.astuple(self.trace)[:-1], None]
        load = self.load.replace(workload=None).model_dump(exclude={"column", "hash_tokens"})
        return [self.bounds.model_dump(), load, trace, repr(self.dial)]

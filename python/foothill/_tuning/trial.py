"""One trial: a server's settings, and the highest load at which they keep the bounds."""

import contextlib
import dataclasses
import itertools
import math
import time
from collections.abc import Iterator, Mapping, Sequence

import pydantic

from foothill._io.errors import InputError
from foothill._serving import diagnosis, metrics
from foothill._serving.settings import Settings
from foothill._serving.simulator import Simulated, Simulator
from foothill._tuning.goal import Dial, Goal

_PRECISION = 0.01  # of the load
_KNEE_PRECISION = 1.1
_MOST_RUNS = 16
_GRAPH_STEP = 8
_LONGEST_STRIDE = 4.0
_SATURATED = 1.005  # more load that gains less throughput than this is not worth its latency
_CLIENTS_A_CARD = 16
_TOKENS_A_CARD = 2000  # a second; with the line above, only where the search of the load starts


class Point(pydantic.BaseModel, frozen=True):
    """The figures of one run. The latencies are the bounds' statistic."""

    level: float | None  # of the dial
    requests: int
    output_throughput: float
    request_throughput: float
    ttft_ms: float
    tpot_ms: float | None
    success_rate: float
    strains: dict[str, float]  # each figure over its bound

    @property
    def strain(self) -> float:
        return max(self.strains.values(), default=0)

    @property
    def cause(self) -> str:
        return max(self.strains, key=self.strains.__getitem__)

    @property
    def meets_bounds(self) -> bool:
        return self.strain <= 1

    @property
    def throughput(self) -> float:
        """A pooling model puts out no tokens."""
        return self.output_throughput or self.request_throughput

    @property
    def merit(self) -> float:
        """Any run within the bounds is above every other, and of those the nearest miss is the highest."""
        return self.throughput if self.meets_bounds else -math.log(self.strain)


class Trial(pydantic.BaseModel, frozen=True):
    points: list[Point] = []
    error: str | None = None
    seconds: float = 0

    @property
    def best(self) -> Point | None:
        return max(self.points, key=lambda point: point.merit, default=None)

    @property
    def merit(self) -> float:
        return self.best.merit if self.best else -math.inf


@dataclasses.dataclass
class Judge:
    """Runs trials, one at a time."""

    simulator: Simulator
    goal: Goal

    def run(self, settings: Settings, level: float | None) -> Simulated:
        return self.simulator.run(settings, self.goal.requests(level))

    def point(self, settings: Settings, level: float | None) -> Point:
        run = self.run(settings, level)
        # What shows without a run has kept a server from the search, or is the checkpoint's fault.
        if run.refusals and (problems := set(run.refusals) - set(self.simulator.refusals(run.settings))):
            raise InputError(min(problems))
        if any(cache.is_doubtful for cache in run.caches):
            raise InputError(diagnosis.TIGHT_MEMORY)
        timings, refusals = metrics.timings_of(run), metrics.refusals(run)
        if not len(timings.ttft):
            raise InputError(
                f"no request completes. {' '.join(diagnosis.rejections(run)) or 'The window is too short.'}"
            )
        bounds = self.goal.bounds
        ttft_ms, tpot_ms = (timings.milliseconds(name, bounds.statistic) for name in ("ttft", "tpot"))
        strains = bounds.strains(ttft_ms, tpot_ms)
        # The length limit is the model's or the user's, so no search could have avoided those refusals.
        if refused := timings.failed - refusals.get("too_long", 0):
            strains["rejections"] = 1 + refused / len(timings.ttft)
        if metrics.queue_growth(run, timings):
            strains["overload"] = 1.5
        return Point(
            level=level,
            requests=len(run.requests.trace),
            output_throughput=timings.per_second(int(timings.outputs.sum())),
            request_throughput=timings.per_second(len(timings.ttft)),
            ttft_ms=ttft_ms or 0,
            tpot_ms=tpot_ms,
            success_rate=len(timings.ttft) / (len(timings.ttft) + timings.failed),
            strains=strains,
        )

    def points(self, settings: Settings, levels: Sequence[float]) -> Iterator[Point]:
        """Of the levels at which anything completes."""
        for level in levels:
            with contextlib.suppress(InputError):
                yield self.point(settings, level)

    def trial(self, settings: Settings) -> Trial:
        start, dial = time.perf_counter(), self.goal.dial
        points: list[Point] = []
        try:
            level = None if dial is None else dial.nearest(self._first_level(dial, settings.cards))
            points.append(self.point(settings, level))
            while dial is not None and (level := _next_level(dial, points)) is not None:
                points.append(self.point(settings, level))
            if dial is not None and dial.name == "concurrency":
                levels = {dial.nearest(each) for each in _rounder_levels(points, settings)}
                points += self.points(settings, sorted(levels - {point.level for point in points}))
        except InputError as error:
            if not points:
                return Trial(error=str(error), seconds=time.perf_counter() - start)
        return Trial(points=points, seconds=time.perf_counter() - start)

    def _first_level(self, dial: Dial, cards: int) -> float:
        if dial.name == "concurrency":
            return _CLIENTS_A_CARD * cards
        trace = self.goal.requests(dial.lowest).trace
        return _TOKENS_A_CARD * cards / float(trace.inputs.mean() + 8 * trace.outputs.mean())


def _next_level(dial: Dial, points: Sequence[Point]) -> float | None:
    """Brackets the load at which the strain is 1, then closes in on it."""
    by_level = {point.level: point for point in points if point.level is not None}
    above = min((level for level, point in by_level.items() if not point.meets_bounds), default=math.inf)
    merits = {level: point.merit for level, point in by_level.items() if level < above}
    below = max(merits, default=0)
    wanted: float | None
    if any(below > 1.3 * level and merits[below] < _SATURATED * merit for level, merit in merits.items()):
        wanted = _nearer_the_knee(merits)
    elif above == math.inf:
        wanted = below * _stride(1 / max(by_level[below].strain, 0.5))
    elif not merits:
        # If the load has already fallen to little effect, only a far lighter one can meet the bounds.
        is_flat = len(points) > 1 and points[-1].strain > 0.9 * points[-2].strain
        wanted = above / (_LONGEST_STRIDE**2 if is_flat else _stride(by_level[above].strain))
    elif above > below * (1 + _PRECISION):
        # Strain is close to a power of the load, except at a cliff, which two runs on one side betray.
        low, high = (math.log(max(by_level[level].strain, 1e-3)) for level in (below, above))
        margin = 0.3 if len(points) > 2 and points[-1].meets_bounds == points[-2].meets_bounds else 0.05
        wanted = below * (above / below) ** min(max(low / (low - high), margin), 1 - margin)
        if dial.nearest(wanted) in by_level:
            wanted = math.sqrt(below * above)
    else:
        wanted = None
    if wanted is None or dial.nearest(wanted) in by_level or len(points) == _MOST_RUNS:
        return None
    return dial.nearest(wanted)


def _rounder_levels(points: Sequence[Point], settings: Settings) -> Iterator[float]:
    """Throughput is jagged in the concurrency: it peaks where the last turn is full, or a batch fills a graph."""
    best = max(points, key=lambda point: point.merit)
    if best.meets_bounds and best.level:
        turns = math.ceil(best.requests / best.level)
        yield math.ceil(best.requests / turns)
        for unit in (settings.replicas * settings.dp, settings.replicas * settings.dp * _GRAPH_STEP):
            yield best.level // unit * unit or best.level


def _stride(factor: float) -> float:
    return min(max(1.2 * factor, 1.5), _LONGEST_STRIDE)


def _nearer_the_knee(merits: Mapping[float, float]) -> float | None:
    """Throughput has stopped rising within the bounds, so this looks on either side of where it did."""
    levels = sorted(merits)
    knee = next(at for at, level in enumerate(levels) if _SATURATED * merits[level] >= max(merits.values()))
    low, high = max(itertools.pairwise(levels[max(knee - 1, 0) : knee + 2]), key=lambda pair: pair[1] / pair[0])
    if knee == 0 and high < 2 * low:
        return low / 2
    return math.sqrt(low * high) if high > _KNEE_PRECISION * low else None

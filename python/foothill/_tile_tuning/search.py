"""Chooses what to try: informed guesses, then steps from the best, and what Optuna suggests when those fail."""

import math
import random
from collections.abc import Callable, Sequence

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution

from foothill._io import progress
from foothill._tile_tuning.sites import Option, Site, Sizes
from foothill._tile_tuning.space import Point, Space
from foothill._tile_tuning.trials import Original, Refused, predict

LEAST_GAIN = 0.005  # that is worth a change
_MOST_CHECKED = 5  # of the best, for their values
_MOST_PROPOSALS = 4  # in a row, for one tile
_MOST_IDLE = 50  # suggestions in a row that lead to no trial
_LEAST_PROMISE = 0.3  # of a step, below which Optuna takes every other turn


def _distribution(site: Site, ladder: Sequence[int]) -> BaseDistribution:
    """Of places on the ladder."""
    last = len(ladder) - 1
    return CategoricalDistribution(range(last + 1)) if isinstance(site, Option) else IntDistribution(0, last)


class Search:
    def __init__(self, originals: Sequence[Original], seed: int) -> None:
        self.space = Space(originals)
        self.seconds = {self.space.own: sum(each.seconds for each in originals)}  # of the points that are allowed
        self.trials = 0  # points that were scheduled
        self.refused: set[Point] = set()
        self.differing: set[Point] = set()  # in their values
        self._originals = originals
        self._random = random.Random(seed)
        self._fitted: dict[tuple[Site, Sizes], Sizes | None] = {}
        self._distributions = {
            site: {f"{at}.{axis}": _distribution(site, ladder) for axis, ladder in enumerate(site.ladders)}
            for at, site in enumerate(self.space.sites)
        }
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=1, multivariate=False)
        self._study = optuna.create_study(sampler=sampler)
        self._tell(self.space.own)

    @property
    def best(self) -> Point:
        return min(self.seconds, key=self.seconds.__getitem__)

    def _tell(self, point: Point) -> None:
        distributions = {name: each for named in self._distributions.values() for name, each in named.items()}
        ladders = [ladder for site in self.space.sites for ladder in site.ladders]
        params = dict(zip(distributions, map(list.index, ladders, sum(point, ())), strict=True))
        made = optuna.trial.create_trial(params=params, distributions=distributions, value=self.seconds[point])
        self._study.add_trial(made)

    def _suggestion(self) -> Point:
        """For a few sites, with the others as at the best: all at once would hardly ever gain."""
        sites = self._random.sample(self.space.sites, min(len(self.space.sites), self._random.randint(2, 3)))
        asked = self._study.ask({name: each for site in sites for name, each in self._distributions[site].items()})
        self._study.tell(asked, state=optuna.trial.TrialState.FAIL)  # it is told what was tried in the end

        def suggested(site: Site, _: Sizes) -> Sizes:
            return tuple(site.ladders[axis][asked.params[name]] for axis, name in enumerate(self._distributions[site]))

        return self.space.moved(self.best, sites, suggested)

    def _agrees(self, point: Point) -> bool:
        if all(each.agrees_with(self.space.changes(point)) for each in self._originals):
            return True
        self.differing.add(point)
        self.seconds.pop(point, None)
        return False

    def _is_new(self, point: Point) -> bool:
        return point not in self.seconds and point not in self.refused and point not in self.differing

    def _schedule(self, point: Point) -> None:
        try:
            outcome = predict(self._originals, self.space.changes(point))
        except Refused:
            self.refused.add(point)
            return
        self.trials += 1
        if not outcome.is_other_program or self._agrees(point):
            self.seconds[point] = outcome.seconds
            self._tell(point)

    def _fit(self, site: Site, sizes: Sizes | None) -> Sizes | None:
        """These, or what the compiler proposes in their place. It is asked about this site alone."""
        for _ in range(_MOST_PROPOSALS):
            if sizes is None or sizes == site.own:
                return sizes
            try:
                for each in self._originals:
                    each.compiled({site.line: site.wanted(sizes)})
            except Refused as refusal:
                sizes = site.proposed(str(refusal))
            else:
                return sizes
        return None

    def _fitting(self, point: Point) -> Point:
        sites = zip(self.space.sites, point, self.best, strict=True)
        return tuple(self._fitted.get((site, sizes), sizes) or kept for site, sizes, kept in sites)

    def _try(self, point: Point) -> bool:
        """It, or what fits in its place. Returns whether that made a trial."""
        before = self.trials
        if self._is_new(point := self._fitting(point)):
            self._schedule(point)
        if point in self.refused:
            for site, sizes, kept in zip(self.space.sites, point, self.best, strict=True):
                if sizes != kept and (site, sizes) not in self._fitted:
                    self._fitted[site, sizes] = self._fit(site, sizes)
            if self._is_new(point := self._fitting(point)):
                self._schedule(point)
        return self.trials > before

    def run(self, budget: int, is_stopped: Callable[[], bool]) -> None:
        guesses, steps = list(self.space.guesses()), list(self.space.steps())
        promises = [step.promise * self._random.uniform(0.9, 1) for step in steps]
        untaken, idle = set(range(len(steps))), 0  # from the best point
        while self.space.sites and self.trials < budget and idle < _MOST_IDLE and not is_stopped():
            best = self.best
            at = max(sorted(untaken), key=promises.__getitem__, default=None)
            if guesses:
                self._try(guesses.pop(0))
            elif at is not None and (promises[at] > _LEAST_PROMISE or self._random.random() < 0.5):
                untaken.remove(at)
                if self._try(self.space.moved(best, steps[at].sites, steps[at].change)):
                    promises[at] *= 1 if self.seconds[self.best] < self.seconds[best] * (1 - LEAST_GAIN) else 0.6
            else:
                idle = 0 if self._try(self._suggestion()) else idle + (at is None)
            if self.best != best:
                untaken = set(range(len(steps)))
            progress.report(self.trials / budget)

    def _pruned(self, point: Point) -> Point:
        """Without the changes that gain next to nothing."""
        if self.seconds[self.space.own] <= self.seconds[point] * (1 + LEAST_GAIN):
            return self.space.own
        start = point
        for at, own in enumerate(self.space.own):
            if self._is_new(other := (*point[:at], own, *point[at + 1 :])):
                self._schedule(other)
            if self.seconds.get(other, math.inf) <= self.seconds[point] * (1 + LEAST_GAIN):
                point = other
        return point if point == start else self._pruned(point)

    def result(self) -> Point:
        """The best that gives the same values as the kernel does now."""
        for _ in range(_MOST_CHECKED):
            best = self.best
            if (point := self._pruned(best)) == self.space.own or self._agrees(point):
                return point
            self.seconds.pop(best, None)
        return self.space.own

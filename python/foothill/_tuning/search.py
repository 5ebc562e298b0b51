"""Chooses which settings to try: the likely ones, then Optuna's suggestions, then the neighbours of the best.

Trials run in rounds, and a round depends only on the results of earlier ones. So the answer is the same on any number
of cores or machines, and a search that was killed retraces its path through the trials that it had kept.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterable, Sequence

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution

from foothill._io.errors import InputError
from foothill._tuning.space import Candidate, Dimension, Position, Space
from foothill._tuning.trial import Trial

ROUND = 12
_STARTS_SHARE = 0.3  # of the budget
_SAMPLED_SHARE = 0.5  # with the starts
_RIVAL_SHARE = 0.1  # for splits if the best is none, and the other way round
_POSITIONS_A_TRIAL = 50  # up to which a space is looked through, as many positions may be the same server
_WORST = -1e9


@dataclasses.dataclass(frozen=True)
class Result:
    position: Position
    candidate: Candidate
    trial: Trial


def best_by_kind(results: Iterable[Result]) -> dict[bool, Result]:
    """By whether it is a split."""
    ran = sorted((each for each in results if each.trial.best), key=lambda each: -each.trial.merit)
    return {each.candidate.is_split: each for each in reversed(ran)}


def distinct_best(results: Sequence[Result], count: int) -> list[Result]:
    """Settings that differ only in a limit which the load never reaches count once."""
    distinct: dict[tuple[str, float], Result] = {}
    for result in sorted((each for each in results if each.trial.best), key=lambda each: -each.trial.merit):
        distinct.setdefault((result.candidate.settings.layout_label(), result.trial.merit), result)
    return list(distinct.values())[:count]


def _distribution(dimension: Dimension) -> BaseDistribution:
    size = len(dimension.values)
    return IntDistribution(0, size - 1) if dimension.is_ordered else CategoricalDistribution(range(size))


@dataclasses.dataclass
class Search:
    space: Space
    run: Callable[[Sequence[Candidate]], list[Trial]]
    budget: int
    seed: int
    guide: Callable[[Trial], float]  # what Optuna raises
    any_will_do: bool = False  # stop at the first round with a trial within the bounds

    def __post_init__(self) -> None:
        self._candidates: dict[Position, Candidate | InputError] = {}
        self._results: dict[str, Result] = {}

    def results(self) -> list[Result]:
        """In the order of trial. Raises InputError if no choice is a server."""
        self._try(self.space.starts, math.ceil(_STARTS_SHARE * self.budget))
        every = itertools.product(*(range(len(each.values)) for each in self.space.dimensions))
        if (
            self.space.size <= _POSITIONS_A_TRIAL * self.budget
            and len(rest := self._new(every, self.budget + 1)) <= self._left()
        ):
            self._try(rest, self.budget)
        else:
            self._sample(math.ceil(_SAMPLED_SHARE * self.budget))
            self._improve_the_rival()
            self._climb()
        if not self._results:
            raise next(error for error in self._candidates.values() if isinstance(error, InputError))
        return list(self._results.values())

    def _left(self) -> int:
        return self.budget - len(self._results)

    def _is_over(self, limit: int) -> bool:
        found = self.any_will_do and any(result.trial.merit > 0 for result in self._results.values())
        return found or len(self._results) >= limit

    def _candidate(self, position: Position) -> Candidate | None:
        if position not in self._candidates:
            try:
                self._candidates[position] = self.space.candidate(position)
            except InputError as error:
                self._candidates[position] = error
        found = self._candidates[position]
        return found if isinstance(found, Candidate) else None

    def _new(self, positions: Iterable[Position], most: int) -> dict[Position, Candidate]:
        """Those that give servers not yet tried."""
        found: dict[Position, Candidate] = {}
        keys = set(self._results)
        for position in positions:
            if len(found) >= most:
                break
            if (candidate := self._candidate(position)) and candidate.key not in keys:
                keys.add(candidate.key)
                found[position] = candidate
        return found

    def _try(self, positions: Iterable[Position], limit: int) -> None:
        """Until there are `limit` results in all."""
        new = list(self._new(positions, limit - len(self._results)).items())
        size = ROUND if self.any_will_do else max(len(new), 1)
        for start in range(0, len(new), size):
            if not self._is_over(limit):
                batch = new[start : start + size]
                for (position, candidate), trial in zip(batch, self.run([each for _, each in batch]), strict=True):
                    self._results[candidate.key] = Result(position, candidate, trial)

    def _value(self, position: Position) -> float:
        result = self._results.get(candidate.key) if (candidate := self._candidate(position)) else None
        return max(self.guide(result.trial), _WORST) if result else _WORST

    def _sample(self, limit: int) -> None:
        distributions = {each.name: _distribution(each) for each in self.space.dimensions}
        study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=self.seed))
        for result in self._results.values():
            params = dict(zip(distributions, result.position, strict=True))
            value = self._value(result.position)
            study.add_trial(optuna.trial.create_trial(params=params, distributions=distributions, value=value))
        for _ in range(2 * math.ceil(limit / ROUND)):  # it may keep suggesting what has been tried
            if self._is_over(limit):
                return
            asked = [study.ask(distributions) for _ in range(min(ROUND, limit - len(self._results)))]
            positions = [tuple(trial.params[name] for name in distributions) for trial in asked]
            self._try(positions, limit)
            for trial, position in zip(asked, positions, strict=True):
                study.tell(trial, self._value(position))

    def _improve_the_rival(self) -> None:
        """The answer names the best of the other kind too, so its limits must have been searched."""
        if len(kinds := best_by_kind(self._results.values())) < 2 or self.any_will_do:
            return
        rival = min(kinds.values(), key=lambda result: result.trial.merit)
        near = self._new(reversed(list(self.space.neighbours(rival.position))), self.budget)
        alike = (position for position, each in near.items() if each.is_split == rival.candidate.is_split)
        self._try(alike, len(self._results) + int(_RIVAL_SHARE * self.budget))

    def _climb(self) -> None:
        """Tries the neighbours of the best result that has any left. Results that tie with it are passed over."""
        climbed: set[float] = set()
        while not self._is_over(self.budget):
            ranked = sorted(self._results.values(), key=lambda result: -result.trial.merit)
            start = next((result for result in ranked if result.trial.merit not in climbed), None)
            if start is None:
                return
            climbed.add(start.trial.merit)
            self._try(self.space.neighbours(start.position), self.budget)

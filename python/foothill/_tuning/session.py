"""Runs the searches of one question: on some workers, through a study, under a progress bar."""

import bisect
import collections
import dataclasses
from collections.abc import Callable, Sequence

from foothill._io import progress
from foothill._io.errors import InputError
from foothill._io.units import counted
from foothill._tuning.layouts import Layouts
from foothill._tuning.search import Result, Search
from foothill._tuning.space import Candidate, Space
from foothill._tuning.study import Study
from foothill._tuning.trial import Trial
from foothill._tuning.workers import Workers

_PROBING_SHARE = 3  # a search for any setting within the bounds gets this much less of the budget


@dataclasses.dataclass
class Session:
    workers: Workers
    study: Study
    budget: int
    seed: int
    guide: Callable[[Trial], float]
    simulated: int = 0  # trials that the study did not have

    def search(self, space: Space, title: str = "tuning", any_will_do: bool = False) -> list[Result]:
        budget = max(1, self.budget // _PROBING_SHARE) if any_will_do else self.budget
        done, total = 0, min(budget, space.size)

        def advance(trials: int) -> None:
            nonlocal done
            done += trials
            progress.report(min(done / total, 1), f"{title}: {done} of {total} trials")

        def run(batch: Sequence[Candidate]) -> list[Trial]:
            missing = [candidate for candidate in batch if candidate.key not in self.study.trials]
            advance(len(batch) - len(missing))
            for index, trial in self.workers([candidate.settings for candidate in missing]):
                self.study.keep(missing[index], trial, space.dimensions)
                self.simulated += 1
                advance(1)
            return [self.study.trials[candidate.key] for candidate in batch]

        return Search(space, run, budget, self.seed, self.guide, any_will_do).results()

    def fewest_cards(self, layouts: Layouts, most: int) -> tuple[list[Result], list[Result]]:
        """The trials on the fewest cards that carry the load, or else on the most; and those on fewer."""
        counts = layouts.card_counts(most)
        tried: dict[int, dict[str, Result]] = collections.defaultdict(dict)

        def suffices(cards: int, any_will_do: bool = True) -> bool:
            try:
                found = self.search(layouts.space(cards), counted(cards, "card"), any_will_do)
            except InputError:  # no layout that was asked for fits so few
                if cards == most:
                    raise
                return False
            tried[cards] |= {result.candidate.key: result for result in found}
            return any(result.trial.merit > 0 for result in tried[cards].values())

        # Small counts are the quick ones to try, so the upper end is found by doubling.
        low, high = 0, 0
        while high < len(counts) - 1 and not suffices(counts[high]):
            low, high = high + 1, min(2 * high + 1, len(counts) - 1)
        at = bisect.bisect_left(counts, True, low, high, key=suffices)
        # Those searches were short, so a full one has to fail on the count below.
        if suffices(counts[at], any_will_do=False):
            while at and suffices(counts[at - 1], any_will_do=False):
                at -= 1
        found = tried[counts[at]]
        fewer = {key: result for cards in counts[:at] for key, result in tried[cards].items() if key not in found}
        return list(found.values()), list(fewer.values())

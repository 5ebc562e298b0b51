"""The answer of `tune --prefill-cards`: a prefill pool and a decode pool that were each searched alone."""

import dataclasses
import itertools

from foothill._io import secrets
from foothill._io.reading import Json
from foothill._serving.diagnosis import note
from foothill._serving.settings import Settings
from foothill._serving.start import strictly
from foothill._tuning.answer import answer
from foothill._tuning.placement import server_cards
from foothill._tuning.question import Question
from foothill._tuning.ratio import Rates
from foothill._tuning.recipe import recipes
from foothill._tuning.script import script
from foothill._tuning.search import Result


@dataclasses.dataclass(frozen=True)
class Side:
    question: Question
    results: list[Result]
    document: Json

    def leaders(self) -> list[Result]:
        """The best of each layout that keeps the bound; or else the nearest miss."""
        ranked = sorted(self.results, key=lambda each: each.trial.merit)
        within = {each.candidate.settings.layout_label(): each for each in ranked if each.trial.merit > 0}
        return list(within.values()) or ranked[-1:]

    def with_winner(self, winner: Result) -> Json:
        others = [each for each in self.results if each.trial.merit < winner.trial.merit]
        return self.document | answer(self.question, [winner, *others], []) | {"trials": self.document["trials"]}


def _split(pair: tuple[Result, Result]) -> Settings:
    prefill, decode = (each.candidate.settings.replace(role=None) for each in pair)
    return decode.replace(prefill=prefill)


def _card_seconds(pair: tuple[Result, Result]) -> float:
    """That a request takes of both pools."""
    return sum(each.candidate.settings.cards / each.trial.best.request_throughput for each in pair if each.trial.best)


def joined(prefill: Side, decode: Side) -> Json:
    """The decode pool's answer with the prefill pool's in it. They are the best two that the engine can join."""
    question = decode.question
    simulator, longest = question.simulator, question.goal.longest_request()

    def refusals(pair: tuple[Result, Result]) -> list[str]:
        return simulator.refusals(strictly(simulator.complete(_split(pair), longest)))

    pairs = itertools.product(prefill.leaders(), decode.leaders())
    pair = min(pairs, key=lambda each: (len(refusals(each)), _card_seconds(each)))
    first, second = prefill.with_winner(pair[0]), decode.with_winner(pair[1])
    made = recipes(question.model, dataclasses.replace(pair[1].candidate, settings=_split(pair)), simulator, longest)
    warnings = [*second["warnings"], *(note("will_not_start", f"{refusal}.") for refusal in refusals(pair))]
    rates = [each["best"]["request_throughput"] for each in (first, second) if each["best"]]
    return second | {
        "prefill_pool": first,
        "pool_ratio": Rates(*rates).ratio if len(rates) == 2 else None,
        "command": script(made, server_cards(simulator.costs.chip)),
        "prefill_mindie_config": secrets.in_data(made[0].config),
        "warnings": list({each["text"]: each for each in warnings}.values()),
    }

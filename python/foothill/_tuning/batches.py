"""Trials in whole batches: every data-parallel rank has as many sequences, and its cache holds them all."""

import dataclasses

from foothill._serving.memory import activation_bytes
from foothill._serving.settings import Settings
from foothill._serving.simulator import Simulator
from foothill._tuning.goal import Dial
from foothill._tuning.trial import Judge, Trial


def ranks_of(settings: Settings) -> int:
    return settings.replicas * settings.dp


@dataclasses.dataclass(frozen=True)
class Room:
    """The memory of one card, in bytes."""

    weights: float
    activations: float
    sequence: float  # the cache of one
    sequences: int  # that it holds


def room_of(simulator: Simulator, settings: Settings, tokens: int) -> Room:
    """For sequences of so many tokens. Raises InputError if the model does not fit."""
    settings = simulator.complete(settings, tokens)
    deployment, (cache,) = simulator.priced(settings)[0], simulator.caches(settings)
    blocks = cache.pages.blocks_for(tokens + 2 * settings.draft_tokens, 0)  # a step's drafts, and the next one's
    held = 0 if cache.is_doubtful else (cache.blocks - 1) // blocks
    activations = activation_bytes(settings, simulator.model, deployment)
    return Room(deployment.weight_bytes(), activations, blocks * cache.pages.size, held)


@dataclasses.dataclass
class BatchJudge(Judge):
    """It tries batches from `least` to the settings' max_num_seqs."""

    least: int = 1

    def trial(self, settings: Settings) -> Trial:
        ranks, bounds = ranks_of(settings), self.goal.bounds
        most = ranks * (settings.max_num_seqs or self.least)
        dial = Dial("concurrency", ranks * self.least if bounds.ttft_ms or bounds.tpot_ms else most, most, ranks)
        return Judge(self.simulator, dataclasses.replace(self.goal, dial=dial)).trial(settings)

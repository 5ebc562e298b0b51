"""How an engine cuts its KV cache into blocks."""

import bisect
import dataclasses
import math
from collections.abc import Sequence

from foothill import _core
from foothill._serving.engines import VLLM_BLOCK_TOKENS, is_hybrid
from foothill._serving.settings import Settings
from foothill._serving_core import MOST_TOKENS

_LONGEST_WINDOW_BLOCKS = 4096


@dataclasses.dataclass(frozen=True)
class Pages:
    tokens: int  # of a block
    size: float  # its bytes, over all the layers that share it
    states: int = 0  # the blocks that a sequence's recurrent states take
    windows: Sequence[_core.LayerCache] = ()

    def _beyond(self, blocks: int, ahead: int = 0) -> int:
        tokens = blocks * self.tokens
        held = sum(each.layers * each.bytes_per_token * min(tokens, each.window + ahead) for each in self.windows)
        return self.states + math.ceil(held / self.size - 1e-6)

    def bounded_blocks(self, longest: int) -> list[int]:
        """As in src/serving/kv_cache.h."""
        most, table = self._beyond(math.ceil(longest / self.tokens)), [0]
        while table[-1] < most:
            table.append(self._beyond(len(table)) if len(table) < _LONGEST_WINDOW_BLOCKS else most)
        return table

    def blocks_for(self, tokens: int, step_tokens: int) -> int:
        """The most that one request holds. While a prompt is computed, a window also has the step's tokens."""
        blocks = math.ceil(tokens / self.tokens)
        return blocks + self._beyond(blocks, step_tokens)

    def longest_in(self, blocks: int, step_tokens: int) -> int:
        lengths = range(self.tokens, (blocks + 1) * self.tokens, self.tokens)
        return self.tokens * bisect.bisect(lengths, blocks, key=lambda tokens: self.blocks_for(tokens, step_tokens))


def pages_of(settings: Settings, deployment: _core.Deployment) -> Pages:
    caches = deployment.caches()
    tokens = settings.block_size * deployment.layout.cache_spread
    growing = [each for each in caches if each.bytes_per_token and not each.window]
    windows = [each for each in caches if each.bytes_per_token and each.window]
    if not growing:  # the engines then keep the whole cache, as if no layer had a window
        growing, windows = windows, []
    size = tokens * sum(each.layers * each.bytes_per_token for each in growing)
    states = sum(each.layers * each.state_bytes for each in caches)
    if not size:  # one block is then all that a sequence needs
        return Pages(2 * MOST_TOKENS, states or 1)
    if settings.engine == "vllm" and is_hybrid(deployment.architecture):
        return dataclasses.replace(_beside_states(settings, deployment, growing), windows=windows)
    return Pages(tokens, size, math.ceil(states / size), windows)


def _beside_states(settings: Settings, deployment: _core.Deployment, growing: Sequence[_core.LayerCache]) -> Pages:
    """Every layer of a hybrid has pages of one size, and they grow until the keys' part of one holds a state."""
    spread = deployment.layout.cache_spread
    recurrent = [each for each in deployment.caches() if each.state_bytes and not each.bytes_per_token]
    state = max(each.state_bytes for each in recurrent)
    attending, recurring = (sum(each.layers for each in some) for some in (growing, recurrent))
    per_token = spread * sum(each.layers * each.bytes_per_token for each in growing) / attending
    latent = next((each.mixer for each in deployment.architecture.stack if each.mixer.latent_rank), None)
    keys = per_token * (latent.latent_rank / (latent.latent_rank + latent.rotary_size) if latent else 0.5)
    # What does not fit after rounding is the convolution's state, with which the page is padded.
    tokens = max(settings.block_size, VLLM_BLOCK_TOKENS * max(1, round(state / keys / VLLM_BLOCK_TOKENS)))
    page = tokens * per_token + max(0, state - tokens * keys)
    # Layers share blocks in groups of one size. Each draft has a state, and the prefix cache keeps one more.
    groups = math.ceil(recurring / attending)
    return Pages(tokens * spread, attending * page, groups * (1 + settings.draft_tokens + bool(settings.prefix_cache)))

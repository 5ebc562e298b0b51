"""Why an engine would not start."""

from collections.abc import Iterator, Sequence

from foothill import _core
from foothill._llm.config import Model
from foothill._serving.settings import Given, Settings


def refusals(
    settings: Settings, model: Model, chip: _core.Chip, given: Given, cache_tokens: Sequence[int] = ()
) -> Iterator[str]:
    """`settings` are complete. `cache_tokens` has the longest request that each pool's cache holds, if known."""
    for pool, capacity in zip(settings.pools, cache_tokens, strict=False):
        if pool.engine == "vllm" and capacity < (pool.max_model_len or 0):
            yield (
                f"vLLM refuses to start when the KV cache ({capacity:,} tokens) cannot hold one request of "
                f"--max-model-len {pool.max_model_len}; lower that"
            )

"""How much of a card an engine leaves for the KV cache."""

import dataclasses
from collections.abc import Mapping

from foothill import _chips, _core
from foothill._io.errors import InputError
from foothill._io.units import size
from foothill._llm.config import Model
from foothill._llm.deployment import LOGIT_BYTES
from foothill._llm.vision import profile_bytes
from foothill._serving import engines
from foothill._serving.pages import Pages, pages_of
from foothill._serving.settings import Settings
from foothill._serving_core import MOST_TOKENS

MOST_BLOCKS = 1 << 24
BUFFER_VARIABLE = "HCCL_BUFFSIZE"  # sizes only the group that dispatches to experts

_MIB, _GIB = 1 << 20, 1 << 30
_OUTSIDE_TORCH_BYTES = 100 * _MIB  # kernels and their workspaces, as servers log it
_BUFFER_MIB = 200  # of which each group of ranks has two
_DOUBTFUL_ACTIVATIONS = 1 / 3  # how much less a real server may need; spread experts have many ways to need less


@dataclasses.dataclass(frozen=True)
class Cache:
    """Of one data-parallel rank. The stages of a pipeline have the same blocks, each for its own layers."""

    pages: Pages
    blocks: int
    tokens: int  # as the engine logs it
    longest: int  # the longest request that it holds
    is_doubtful: bool  # it is taken to hold one of max_model_len, for which it may be a little too small


def _runtime_bytes(settings: Settings, layout: _core.Layout, exports: Mapping[str, str]) -> float:
    """What vLLM finds taken beside torch's tensors."""
    if settings.engine != "vllm":
        return 0
    asked = exports.get(BUFFER_VARIABLE, "")
    buffers = _BUFFER_MIB * sum(each > 1 for each in (layout.tp, layout.ep, layout.pp, layout.pcp))
    if layout.ep > 1:
        buffers += int(asked) if asked.isdecimal() and len(asked) < 6 else _BUFFER_MIB
    graphs = engines.release_of(settings).graph_gib * _GIB if settings.graph_mode != "none" else 0
    return _OUTSIDE_TORCH_BYTES + 2 * buffers * _MIB + graphs


def activation_bytes(settings: Settings, model: Model, deployment: _core.Deployment) -> float:
    tokens = engines.step_tokens(settings)
    layers = deployment.activation_bytes(tokens)
    if settings.engine != "vllm":
        return layers
    logits = LOGIT_BYTES * min(settings.max_num_seqs or 1, tokens) * model.architecture.vocabulary
    images = 0 if settings.profiles_images is False else profile_bytes(model, deployment, tokens)
    return max(layers, images, 0 if settings.pooling else logits)


def _budget(
    settings: Settings,
    model: Model,
    deployment: _core.Deployment,
    card_bytes: float,
    exports: Mapping[str, str],
    least: float,
) -> tuple[float, bool]:
    """The cache's bytes, and whether the `least` with which the engine starts is in doubt."""
    weights, activations = deployment.weight_bytes(), activation_bytes(settings, model, deployment)
    runtime = _runtime_bytes(settings, deployment.layout, exports)
    usable = card_bytes - deployment.chip.reserved_bytes(card_bytes)
    allowed = usable if settings.kv_cache_gib else usable * (settings.memory_fraction or 1)
    wanted, left = (settings.kv_cache_gib or 0) * _GIB, allowed - weights - activations - runtime
    if settings.engine == "vllm":
        doubt = runtime + activations * (1 if deployment.layout.ep > 1 else _DOUBTFUL_ACTIVATIONS)
        if deployment.chip.series == "310P" and not wanted:  # half is kept for its kernels' workspace
            left, doubt = left / 2, doubt / 2
        if left < (wanted or least) <= left + doubt:
            return wanted or least, True
    if left <= wanted:
        raise InputError(
            f"{model.name} does not fit {_chips.label(deployment.chip)} at {settings.layout_label()}: a card needs "
            f"{size(weights)} for weights, {size(activations + runtime)} for activations and buffers "
            f"and {size(wanted) if wanted else 'more'} for the KV cache, and may use {size(allowed)}; "
            "use more cards (--tp) or --quant"
        )
    return wanted or left, False


def cache_of(
    settings: Settings, model: Model, deployment: _core.Deployment, card_bytes: float, exports: Mapping[str, str]
) -> Cache:
    """`settings` are one pool's, and complete. Raises InputError if the model does not fit."""
    assert settings.max_model_len
    pages, step_tokens = pages_of(settings, deployment), engines.step_tokens(settings)
    needed = pages.blocks_for(settings.max_model_len, step_tokens)
    blocks, is_doubtful = settings.kv_blocks or 0, False
    if not blocks:
        budget, is_doubtful = _budget(settings, model, deployment, card_bytes, exports, (needed + 1) * pages.size)
        blocks = max(1, min(int(budget / pages.size + 1e-6), MOST_BLOCKS))
    # With windows or states, vLLM logs the requests of full length that fit, times that length.
    is_plain = not (pages.states or pages.windows) and pages.tokens <= MOST_TOKENS
    tokens = blocks * pages.tokens if is_plain else int(blocks / needed * settings.max_model_len)
    return Cache(pages, blocks, tokens, pages.longest_in(blocks, step_tokens), is_doubtful)

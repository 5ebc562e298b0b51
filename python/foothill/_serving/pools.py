"""Turns the settings of a pool into the core's records."""

import math
from typing import Any, TypeVar

from foothill import _core, _serving_core
from foothill._serving import engines
from foothill._serving.constants import Constants
from foothill._serving.memory import MOST_BLOCKS, Cache
from foothill._serving.settings import Settings

_UNLIMITED = _serving_core.UNLIMITED
_NO_HEAD = ("ngram", "ngram_gpu", "suffix")  # methods of drafting

_Filled = TypeVar("_Filled")


def pool_of(
    settings: Settings,
    constants: Constants,
    deployment: _core.Deployment,
    prices: _serving_core.PriceTable,
    cache: Cache,
) -> _serving_core.Pool:
    """`settings` must be complete."""
    # vLLM's ranks wait for each other only to exchange tokens between experts.
    groups = deployment.layout.ep
    ranks = settings.dp if settings.engine == "mindie" or groups > 1 else 1
    rules = _rules(settings)
    rules.host_blocks = min(int(settings.swap_gib * (1 << 30) / cache.pages.size), MOST_BLOCKS)
    swap_seconds = cache.pages.size / deployment.chip.host_bytes_per_second
    return _fill(
        _serving_core.Pool(),
        instances=settings.replicas * settings.dp // ranks,
        ranks=ranks,
        rules=rules,
        cache=_shape(settings, cache),
        admission=_admission(settings),
        overheads=_overheads(settings.replace(ep=groups), constants, deployment, swap_seconds),
        prices=prices,
        acceptance=list(settings.acceptance),
    )


def has_draft_head(settings: Settings) -> bool:
    return settings.draft_tokens > 0 and settings.draft_method not in _NO_HEAD


def _fill(record: _Filled, **fields: Any) -> _Filled:
    for name, value in fields.items():
        setattr(record, name, value)
    return record


def _shape(settings: Settings, cache: Cache) -> _serving_core.CacheShape:
    is_v1 = settings.engine == "vllm" and not engines.release_of(settings).has_phases
    return _fill(
        _serving_core.CacheShape(),
        blocks=max(1, cache.blocks - is_v1),  # it keeps one that stands for none
        block_tokens=cache.pages.tokens,
        bounded_blocks=cache.pages.bounded_blocks(settings.max_model_len or 1),
        prefix_cache=settings.prefix_cache,
        reuses_blanks_first=engines.release_of(settings).reuses_blanks_first,
        blocks_recomputed=int(is_v1 and has_draft_head(settings)),
    )


def _rules(settings: Settings) -> _serving_core.Rules:
    assert settings.max_model_len
    release = engines.release_of(settings)
    phased, whole = engines.is_phased(settings), settings.admits_whole_prompts
    common = _fill(
        _serving_core.Rules(),
        phased=phased,
        max_step_tokens=min(engines.step_tokens(settings) * settings.pp, _UNLIMITED),  # each stage has a batch
        max_running=settings.max_num_seqs,
        max_sequence_tokens=settings.max_model_len + bool(settings.pooling),  # its result takes no position
        draft_tokens=settings.draft_tokens,
        chunked_prefill=settings.chunked_prefill,
        max_chunk_tokens=settings.max_chunk_tokens or _UNLIMITED,
        spares_lone_prompts=release.spares_lone_prompts,
        admits_whole_prompts=release.admits_whole_prompts if whole is None else whole,
        plans_ahead=settings.engine == "vllm" and not phased and settings.async_scheduling,
    )
    if not phased:
        return common
    if settings.engine == "vllm":
        return _fill(common, victims_go_first=True, headroom_percent=1)
    return _fill(
        common,
        max_running=_UNLIMITED,
        max_decode_batch=settings.max_num_seqs,
        max_prefill_batch=settings.max_prefill_batch_size,
        round_robin=release.shares_overload,
        stage_policy=_serving_core.StagePolicy(settings.stage_policy),
        queue_delay_seconds=settings.max_queue_delay_us / 1e6,
        prefill_seconds_per_request=settings.prefill_ms_per_request / 1e3,
        decode_seconds_per_request=settings.decode_ms_per_request / 1e3,
        prefill_expected_seconds=settings.prefill_expected_ms / 1e3,
        decode_expected_seconds=settings.decode_expected_ms / 1e3,
        first_token_wait_seconds=settings.max_first_token_wait_ms / 1e3 if release.shares_overload else math.inf,
        max_swaps_per_step=settings.max_preempt_count,
    )


def _admission(settings: Settings) -> _serving_core.Admission:
    if settings.engine != "mindie":
        return _serving_core.Admission()
    return _fill(
        _serving_core.Admission(),
        max_input_tokens=settings.max_input_len or _UNLIMITED,
        max_output_tokens=settings.max_output_len or _UNLIMITED,
        truncates_input=settings.truncate_input,
        truncates_output=True,
        max_links=settings.max_links,
    )


def _overheads(
    settings: Settings, constants: Constants, deployment: _core.Deployment, swap_seconds_per_block: float
) -> _serving_core.Overheads:
    layers, moe_layers = deployment.architecture.layers, deployment.architecture.moe_layers
    launches = deployment.launches_per_step()
    # Ranks meet after attention and after the MLP, which for experts may span several data-parallel ranks.
    rounds = (2 * layers - moe_layers) * math.log2(settings.tp) + moe_layers * math.log2(max(settings.tp, settings.ep))
    piecewise = layers * constants.piecewise_layer_seconds
    decode_graph, mixed_graph = {
        "piecewise": (piecewise, piecewise),
        "full_decode_only": (0.0, None),
        "full_and_piecewise": (0.0, piecewise),
        "full": (0.0, 0.0),
    }.get(settings.graph_mode or "none", (None, None))
    as_they_are = {name: value for name, value in constants if hasattr(_serving_core.Overheads, name)}
    return _fill(
        _serving_core.Overheads(),
        **as_they_are,
        eager_seconds=launches * constants.launch_seconds
        + layers * constants.eager_layer_seconds
        + moe_layers * constants.eager_moe_layer_seconds,
        decode_graph_seconds=decode_graph,
        mixed_graph_seconds=mixed_graph,
        graph_sizes=list(engines.graph_sizes(settings)),
        overlapped=settings.async_scheduling,
        device_gap_seconds=launches * constants.kernel_gap_seconds + rounds * constants.exchange_seconds,
        swap_seconds_per_block=swap_seconds_per_block,
        samples=not settings.pooling,
        stages=settings.pp,
    )

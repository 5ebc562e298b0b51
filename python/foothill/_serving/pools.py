"""Turns the settings of a pool into the core's records."""

import math
from typing import Any, TypeVar

from foothill import _core, _serving_core
from foothill._serving import drafts, engines, graphs
from foothill._serving.constants import Constants
from foothill._serving.memory import MOST_BLOCKS, Cache
from foothill._serving.settings import Settings

_UNLIMITED = _serving_core.UNLIMITED
_ID_BYTES = 8  # of a token
_WAITING_WEIGHT = 4  # in the load by which vLLM picks a rank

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
        waiting_weight=_WAITING_WEIGHT if settings.engine == "vllm" else 1,
        rules=rules,
        cache=_shape(settings, cache),
        admission=_admission(settings),
        overheads=_overheads(settings.replace(ep=groups), constants, deployment, swap_seconds),
        prices=prices,
        acceptance=drafts.extended(settings.acceptance or (), settings.draft_tokens),
        link_bytes_per_second=settings.kv_transfer_bytes_per_second or 0,
        decodes_alone=settings.role == "decode",
    )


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
        blocks_recomputed=int(is_v1 and drafts.head_passes(settings) > 0),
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


def _issue_seconds(constants: Constants, deployment: _core.Deployment) -> tuple[float, float, float]:
    """The host's time for a pass: eager, in pieces, and as one graph."""
    model = deployment.architecture
    eager = (
        deployment.launches_per_step() * constants.launch_seconds
        + model.layers * constants.eager_layer_seconds
        + model.moe_layers * constants.eager_moe_layer_seconds
    )
    pieces = whole = 0.0
    for layers in model.stack:
        form = layers.mixer.form
        # Pieces leave out the attention kernel of a plain layer, but most of any other mixer.
        is_plain = form == _core.Form.softmax
        pieces += layers.count * (constants.piecewise_layer_seconds if is_plain else constants.eager_layer_seconds)
        # Dense attention takes its lengths from the host, so its kernel is set up again for every replay.
        if form in (_core.Form.softmax, _core.Form.latent) and not layers.mixer.index_top:
            whole += layers.count * constants.replay_layer_seconds
    return eager, pieces, whole


def _overheads(
    settings: Settings, constants: Constants, deployment: _core.Deployment, swap_seconds_per_block: float
) -> _serving_core.Overheads:
    layers, moe_layers = deployment.architecture.layers, deployment.architecture.moe_layers
    # Ranks meet after attention and after the MLP, which for experts may span several data-parallel ranks.
    rounds = (2 * layers - moe_layers) * math.log2(settings.tp) + moe_layers * math.log2(max(settings.tp, settings.ep))
    eager, pieces, whole = _issue_seconds(constants, deployment)
    decode_graph, mixed_graph = {
        "piecewise": (pieces, pieces),
        "full_decode_only": (whole, None),
        "full_and_piecewise": (whole, pieces),
        "full": (whole, whole),
    }.get(settings.graph_mode or "none", (None, None))
    as_they_are = {name: value for name, value in constants if hasattr(_serving_core.Overheads, name)}
    # The host also issues the draft head's passes, and agrees on each step's size with the other ranks.
    as_they_are["step_seconds"] += drafts.head_passes(settings) * eager / layers
    as_they_are["step_seconds"] += constants.rank_sync_seconds * math.log2(settings.dp) * (settings.ep > 1)
    as_they_are["prompt_token_seconds"] += _ID_BYTES / (settings.upload_bytes_per_second or math.inf)
    return _fill(
        _serving_core.Overheads(),
        **as_they_are,
        eager_seconds=eager,
        decode_graph_seconds=decode_graph,
        mixed_graph_seconds=mixed_graph,
        graph_sizes=graphs.kept_sizes(settings, layers),
        added_seconds=(settings.added_step_ms or 0) / 1e3,
        overlapped=settings.async_scheduling,
        device_gap_seconds=deployment.launches_per_step() * constants.kernel_gap_seconds
        + rounds * constants.exchange_seconds,
        swap_seconds_per_block=swap_seconds_per_block,
        drafts_at_once=drafts.method_named(settings.draft_method).at_once,
        pads_ranks=deployment.layout.most_dispatched_tokens < engines.step_tokens(settings),
        samples=not settings.pooling,
        stages=settings.pp,
    )

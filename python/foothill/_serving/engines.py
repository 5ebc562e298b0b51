"""What each release of an engine does where it is not told otherwise."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from foothill import _core
from foothill._llm.config import Model
from foothill._serving import drafts
from foothill._serving.fields import GraphMode
from foothill._serving.settings import Settings
from foothill._serving_core import MOST_TOKENS

VLLM_BLOCK_TOKENS = 128
MINDIE_MOST_INSTANCES = 10  # in one file
_DEEPSEEK_V4_BLOCK_TOKENS = (32, 64, 128)
_MINDIE_SHORTEST_MODEL_LEN = 2560


@dataclasses.dataclass(frozen=True)
class Release:
    engine: str
    since: tuple[int, int]
    family: str  # whose host constants it has
    memory_fraction: float
    graph_mode: GraphMode | None = None
    chunked_prefill: bool = False
    prefix_cache: bool = False
    async_scheduling: bool = False
    has_phases: bool = False  # without chunked prefill, a step is all prefill or all decode
    shares_overload: bool = False  # decodes in turns, and evicts for a request that has waited too long
    admits_whole_prompts: bool = False
    graph_gib: float = 0  # that graphs take from the cache's budget, and not from the rest of the card
    reuses_blanks_first: bool = False
    caches_hybrid_prefixes: bool = False
    spares_lone_prompts: bool = False
    only_pieces: bool = True  # full_and_piecewise runs as piecewise, at as many sizes as there are streams for
    captured_batches: int = 2  # the largest graph is of up to so many full batches
    captures_full_batch: bool = False


def _with_changes(first: Release, changes: Mapping[tuple[int, int], Mapping[str, Any]]) -> list[Release]:
    releases = [first]
    for since, change in changes.items():
        releases.insert(0, dataclasses.replace(releases[0], since=since, **change))
    return releases


# Newest first.
RELEASES = (
    *_with_changes(
        Release("vllm", (0, 0), "vllm_v0", 0.9, "none", has_phases=True),
        {
            (0, 10): {"family": "vllm", "graph_mode": "piecewise", "has_phases": False}
            | {"chunked_prefill": True, "prefix_cache": True},
            (0, 14): {"async_scheduling": True},
            (0, 18): {"captured_batches": 1},
            (0, 19): {"admits_whole_prompts": True},
            (0, 20): {"memory_fraction": 0.92},
            (0, 21): {"graph_mode": "full_and_piecewise", "only_pieces": False, "graph_gib": 0.7},
            (0, 23): {"graph_gib": 0},
            (0, 24): {"reuses_blanks_first": True},
            (0, 26): {"caches_hybrid_prefixes": True},
            (0, 31): {"spares_lone_prompts": True, "captures_full_batch": True},
        },
    ),
    *_with_changes(
        Release("mindie", (0, 0), "mindie_2.1", 0.8, has_phases=True),
        {(2, 2): {"family": "mindie", "shares_overload": True}},
    ),
)


def releases_of(engine: str) -> list[Release]:
    return [release for release in RELEASES if release.engine == engine]


def version_of(settings: Settings) -> tuple[int, int] | None:
    number = re.search(r"(\d{1,4})\.(\d{1,4})", settings.engine_version or "")
    return (int(number[1]), int(number[2])) if number else None


def release_of(settings: Settings) -> Release:
    """A version without a number, such as `nightly`, is the newest."""
    version = version_of(settings)
    return next(release for release in releases_of(settings.engine) if not version or release.since <= version)


def graph_mode_of(settings: Settings) -> GraphMode | None:
    release = release_of(settings)
    mode = settings.graph_mode or release.graph_mode
    return "piecewise" if mode == "full_and_piecewise" and release.only_pieces else mode


def is_phased(settings: Settings) -> bool:
    return release_of(settings).has_phases and not settings.chunked_prefill


def step_tokens(settings: Settings) -> int:
    """`settings` must be complete. Without chunks, MindIE raises its limit to the longest prompt."""
    assert settings.max_num_batched_tokens and settings.max_model_len
    is_raised = settings.engine == "mindie" and is_phased(settings)
    return max(settings.max_num_batched_tokens, settings.max_model_len * is_raised)


def is_hybrid(architecture: _core.Architecture) -> bool:
    return any(layers.mixer.form == _core.Form.linear for layers in architecture.stack)


def with_defaults(settings: Settings, model: Model, longest_request: int) -> Settings:
    """With what the checkpoint and the engine decide where the settings are silent."""
    release = release_of(settings)
    positions = min(model.architecture.max_positions or MOST_TOKENS, MOST_TOKENS)
    defaults: dict[str, Any] = {
        "chunked_prefill": release.chunked_prefill,
        "prefix_cache": release.prefix_cache,
        "async_scheduling": release.async_scheduling,
        "memory_fraction": release.memory_fraction,
        "quant": None if model.quant in ("bf16", "fp16") else model.quant,
        "kv_quant": model.kv_quant,
    }
    if settings.draft_tokens:
        defaults["acceptance"] = drafts.method_named(settings.draft_method).acceptance
        defaults["async_scheduling"] &= drafts.method_named(settings.draft_method).allows_async
    if settings.engine == "vllm":
        settings = _for_vllm(settings, defaults, model, positions)
    else:
        # MindIE's shipped length limits fit few workloads, so unless a file sets them they are sized to the requests.
        defaults |= {
            "max_model_len": min(max(_MINDIE_SHORTEST_MODEL_LEN, longest_request), positions),
            "max_num_seqs": 200,
            "max_num_batched_tokens": 8192,
            "max_prefill_batch_size": min(50, settings.max_num_seqs or 50),
        }
        settings = _filled(settings, defaults)
    return settings.replace(prefill=settings.prefill and with_defaults(settings.prefill, model, longest_request))


def _filled(settings: Settings, defaults: Mapping[str, Any]) -> Settings:
    return settings.replace(**{name: value for name, value in defaults.items() if getattr(settings, name) is None})


def _for_vllm(settings: Settings, common: Mapping[str, Any], model: Model, positions: int) -> Settings:
    release, architecture = release_of(settings), model.architecture
    defaults = {**common, "max_model_len": positions, "graph_mode": release.graph_mode}
    if is_hybrid(architecture) and not release.caches_hybrid_prefixes:
        defaults["prefix_cache"] = False
    if settings.pooling or not architecture.generates:
        defaults |= {"pooling": True, "async_scheduling": False}
        defaults["graph_mode"] = "none" if release.graph_mode == "none" else "piecewise"
    if not any(layers.mixer.causal for layers in architecture.stack):
        defaults |= {"chunked_prefill": False, "prefix_cache": False}
    settings = _filled(settings, defaults)
    settings = settings.replace(graph_mode=graph_mode_of(settings))
    assert settings.max_model_len

    # vllm-ascend does not tell vLLM of the card's memory, so the limits are never those of a large card.
    tokens, sequences = (4096, 512) if settings.throughput_mode else (2048, 256)
    tokens = tokens if settings.chunked_prefill else max(tokens, settings.max_model_len)
    tokens = settings.max_num_batched_tokens or min(
        tokens, (settings.max_num_seqs or sequences) * settings.max_model_len
    )
    settings = _filled(settings, {"max_num_batched_tokens": tokens, "max_num_seqs": min(sequences, tokens)})
    if model.family == "deepseek_v4":
        sizes = _DEEPSEEK_V4_BLOCK_TOKENS
        return settings if settings.block_size in sizes else settings.replace(block_size=sizes[0])
    keeps_blocks = is_hybrid(architecture) or not (settings.prefix_cache or settings.chunked_prefill)
    return settings if keeps_blocks else settings.replace(block_size=VLLM_BLOCK_TOKENS)

"""What each release of an engine does where it is not told otherwise."""

import dataclasses
import re
from typing import Any

from foothill._serving.fields import GraphMode
from foothill._serving.settings import Settings

VLLM_BLOCK_TOKENS = 128
_MINDIE_SHORTEST_MODEL_LEN = 2560
_LARGEST_GRAPH = 512
_LARGE_DEVICE_BYTES = 70 << 30  # from which vLLM raises its limits


@dataclasses.dataclass(frozen=True)
class Release:
    engine: str
    since: tuple[int, int]
    family: str  # whose host constants it has
    graph_mode: GraphMode | None = None
    chunked_prefill: bool = False
    prefix_cache: bool = False
    async_scheduling: bool = False
    has_phases: bool = False  # without chunked prefill, a step is all prefill or all decode
    shares_overload: bool = False  # decodes in turns, and evicts for a request that has waited too long


# Newest first.
RELEASES = (
    Release("vllm", (0, 19), "vllm", "full_and_piecewise", True, True, async_scheduling=True),
    Release("vllm", (0, 14), "vllm", "piecewise", True, True, async_scheduling=True),
    Release("vllm", (0, 10), "vllm", "piecewise", True, True),
    Release("vllm", (0, 0), "vllm_v0", "none", has_phases=True),
    Release("mindie", (2, 2), "mindie", has_phases=True, shares_overload=True),
    Release("mindie", (0, 0), "mindie_2.1", has_phases=True),
)


def releases_of(engine: str) -> list[Release]:
    return [release for release in RELEASES if release.engine == engine]


def release_of(settings: Settings) -> Release:
    """A version without a number, such as `nightly`, is the newest."""
    number = re.search(r"(\d{1,4})\.(\d{1,4})", settings.engine_version or "")
    own = releases_of(settings.engine)
    return next(release for release in own if not number or release.since <= (int(number[1]), int(number[2])))


def captured_sizes(largest: int) -> tuple[int, ...]:
    return tuple(size for size in (1, 2, 4, *range(8, 256, 8), *range(256, largest + 1, 16)) if size <= largest)


def graph_sizes(settings: Settings) -> tuple[int, ...]:
    if settings.graph_sizes is not None:
        return tuple(sorted(settings.graph_sizes))
    return captured_sizes(_full_batch(settings))


def sizes_with_a_full_batch(settings: Settings) -> tuple[int, ...]:
    return tuple(sorted({*graph_sizes(settings), _full_batch(settings)}))


def _full_batch(settings: Settings) -> int:
    return min(_LARGEST_GRAPH, (settings.max_num_seqs or 1) * (1 + settings.draft_tokens))


def with_defaults(settings: Settings, *, max_positions: int, longest_request: int, memory_bytes: float) -> Settings:
    """MindIE's shipped length limits fit few workloads, so unless a file sets them they are sized to the requests."""
    release = release_of(settings)
    chunked = release.chunked_prefill if settings.chunked_prefill is None else settings.chunked_prefill
    defaults: dict[str, Any] = {
        "chunked_prefill": chunked,
        "prefix_cache": release.prefix_cache,
        "async_scheduling": release.async_scheduling,
    }
    if settings.engine == "mindie":
        defaults |= {
            "max_model_len": min(max(_MINDIE_SHORTEST_MODEL_LEN, longest_request), max_positions),
            "max_num_seqs": 200,
            "max_num_batched_tokens": 8192,
            "max_prefill_batch_size": min(50, settings.max_num_seqs or 50),
            "memory_fraction": 0.8,
        }
    else:
        tokens, sequences = (8192, 1024) if memory_bytes >= _LARGE_DEVICE_BYTES else (2048, 256)
        defaults |= {
            "max_model_len": max_positions,
            "max_num_seqs": sequences,
            "max_num_batched_tokens": tokens if chunked else max(tokens, settings.max_model_len or max_positions),
            "memory_fraction": 0.9,
            "graph_mode": release.graph_mode,
        }
    changes = {name: value for name, value in defaults.items() if getattr(settings, name) is None}
    if settings.prefill:
        changes["prefill"] = with_defaults(
            settings.prefill, max_positions=max_positions, longest_request=longest_request, memory_bytes=memory_bytes
        )
    return settings.replace(**changes)

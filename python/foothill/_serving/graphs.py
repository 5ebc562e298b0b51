"""The sizes, in tokens, at which vllm-ascend captures graphs. A step is padded to the next; a larger one is eager."""

import math

from foothill._serving.drafts import head_passes
from foothill._serving.engines import release_of
from foothill._serving.settings import Settings

_LARGEST = 512
# Each piece of a graph takes a stream, and two more for each group of ranks that it talks to.
_STREAMS = 1800
_STREAMS_OF_A_GROUP = 40


def captured_sizes(largest: int) -> tuple[int, ...]:
    return tuple(size for size in (1, 2, 4, *range(8, 256, 8), *range(256, largest + 1, 16)) if size <= largest)


def _batches(settings: Settings, count: int) -> int:
    each = 1 + settings.draft_tokens
    return min(_LARGEST // each, count * (settings.max_num_seqs or 1)) * each


def graph_sizes(settings: Settings) -> tuple[int, ...]:
    """A decoding sequence has one token and its drafts, so the sizes are multiples of that."""
    each, release, sizes = 1 + settings.draft_tokens, release_of(settings), settings.graph_sizes
    if sizes is None:
        largest = _batches(settings, release.captured_batches)
        sizes = (*captured_sizes(largest), *[largest] * release.captures_full_batch)
    most = min(max(sizes, default=0), settings.max_num_batched_tokens or 1 << 24)
    rounded = {math.ceil(size / each) * each for size in sizes}
    return tuple(sorted(size for size in rounded if size <= most)) or (each,) * (each <= most)


def sizes_with_a_full_batch(settings: Settings) -> tuple[int, ...]:
    return tuple(sorted({*graph_sizes(settings), _batches(settings, 1)}))


def kept_sizes(settings: Settings, layers: int) -> list[int]:
    """Where streams are too few for all the sizes, the first, the last and some evenly between them."""
    sizes = graph_sizes(settings)
    if settings.graph_mode != "piecewise" or not release_of(settings).only_pieces:
        return list(sizes)
    groups = (settings.tp > 1) + (settings.dp > 1)
    pieces = layers + 1 + 2 * bool(head_passes(settings))
    count = min(len(sizes), max(2, (_STREAMS - groups * _STREAMS_OF_A_GROUP) // (pieces * (1 + 2 * groups))))
    return [sizes[round(at * (len(sizes) - 1) / max(1, count - 1))] for at in range(count)]

"""What the operators of sparse attention share: the keys that a query may see, and those that it has selected."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from foothill._ops import caches
from foothill._ops.registry import has_values, is_known, require, unbuilt

_AT_ONCE = 1 << 24  # elements of scores or of gathered keys, which bounds the memory that a long prompt takes
_FULL, _CAUSAL = 0, 3

# Parts of schemas.
NO_BAND = "int pre_tokens=9223372036854775807, int next_tokens=9223372036854775807"
TRAINING_OPTIONS = f"str? layout='BSND', int? sparse_mode=3, {NO_BAND.replace('int ', 'int? ')}"

Lengths = Tensor | Sequence[int] | None


def check_layouts(
    query: Tensor, key: Tensor, layout: str, key_layout: str, sparse_mode: int, table: Tensor | None
) -> None:
    require(layout in ("BSND", "TND"), "the query's layout must be BSND or TND, but is {}", layout)
    require(key_layout in (layout, "PA_BSND"), "the key's layout must be {} or PA_BSND, but is {}", layout, key_layout)
    for name, tensor, letters in (("query", query, layout), ("key", key, key_layout.removeprefix("PA_"))):
        require(tensor.dim() == len(letters), "{} must be {}, but has shape {}", name, letters, tensor.shape)
    require((table is None) != (key_layout == "PA_BSND"), "block_table and the layout PA_BSND go together")
    unbuilt(key=key.shape[-2] != 1, sparse_mode=sparse_mode not in (_FULL, _CAUSAL))


def joined(tensor: Tensor, rope: Tensor | None) -> Tensor:
    return tensor if rope is None else torch.cat([tensor, rope], -1)


def as_cache(key: Tensor) -> Tensor:
    """[blocks, block size, size], for any layout. The one head is dropped."""
    return (key[None] if key.dim() == 3 else key).select(2, 0)


def _lengths(given: Lengths, count: int, room: int, packed: bool, name: str) -> list[int]:
    """Where values are skipped, the sequences are taken to fill the room that they have."""
    if given is None or not is_known(given):
        return [(room + index) // count if packed else room for index in range(count)]
    numbers = given.flatten().tolist() if isinstance(given, Tensor) else list(given)
    require(len(numbers) >= count, "{} has {} lengths for {} sequences", name, len(numbers), count)
    lengths = [end - start for start, end in itertools.pairwise([0, *numbers])] if packed else numbers
    require(
        min(lengths, default=0) >= 0 and max(numbers, default=0) <= room,
        "{} {} do not fit {} rows",
        name,
        numbers,
        room,
    )
    return lengths[:count]


@dataclasses.dataclass(frozen=True)
class Piece:
    """Some queries of one sequence."""

    rows: slice  # of the query, with its batch flattened
    slots: Tensor  # of the keys; for each query, if they are selected
    counts: list[int]  # how many of those each query sees
    columns: Tensor  # where each key is in its sequence, or in its row of sparse_indices

    @functools.cached_property
    def hidden(self) -> Tensor:
        return torch.arange(self.slots.shape[-1]) >= torch.tensor(self.counts)[:, None]

    def read(self, cache: Tensor) -> Tensor:
        return cache[caches.places(cache, self.slots)]

    def add_to(self, key: Tensor, rows: Tensor) -> None:
        key.view(-1, key.shape[-1]).index_add_(0, self.slots.flatten(), rows.flatten(0, 1))


def sequences(
    query: Tensor, key: Tensor, queries: Lengths, keys: Lengths, sparse_mode: int, table: Tensor | None = None
) -> list[Piece]:
    """Those that have a query and a key. Lengths of packed tokens are running totals."""
    packed, size = query.dim() == 3, key.shape[-3]
    require(not packed or (queries is not None and keys is not None), "TND needs the lengths of queries and of keys")
    count = len(queries) if packed and queries is not None else query.shape[0]
    if table is not None:
        require(
            table.dim() == 2 and table.shape[0] >= count, "block_table must have a row for each of {} sequences", count
        )
    room = size if table is None else size * table.shape[1]
    query_lengths = _lengths(queries, count, query.shape[-3], packed, "the query's lengths")
    key_lengths = _lengths(keys, count, room, key.dim() == 3, "the key's lengths")
    found, row, slot = [], 0, 0
    for index, (rows, columns) in enumerate(zip(query_lengths, key_lengths, strict=True)):
        at = torch.arange(columns)
        slots = slot + at if table is None else table[index].long()[at // size] * size + at % size
        counts = list(range(max(1, columns - rows + 1), columns + 1)) if sparse_mode == _CAUSAL else [columns] * rows
        if rows and columns:
            found.append(Piece(slice(row + rows - len(counts), row + rows), slots, counts, at))
        row += rows if packed else query.shape[1]
        slot += columns if packed else size
    return found


def in_parts(whole: Piece, elements_per_query: int) -> Iterator[Piece]:
    step = max(1, _AT_ONCE // elements_per_query)
    for first in range(0, len(whole.counts), step):
        counts, row = whole.counts[first : first + step], whole.rows.start + first
        yield Piece(slice(row, row + len(counts)), whole.slots[: counts[-1]], counts, whole.columns[: counts[-1]])


def selected(wholes: list[Piece], query: Tensor, sparse_indices: Tensor, block_size: int = 1) -> list[Piece]:
    """A query's indices name blocks of keys, and end at the first -1. What it may not see is dropped."""
    tokens, width = query.shape[:-2].numel(), sparse_indices.shape[-1]
    require(
        sparse_indices.numel() == tokens * width and block_size > 0,
        "sparse_indices {} must have a row for each token of the query {}",
        sparse_indices.shape,
        query.shape,
    )
    indices, width, found = sparse_indices.reshape(tokens, width), width * block_size, []
    for whole in wholes:
        for part in in_parts(whole, min(width, len(whole.slots)) * query.shape[-1]):
            if not is_known(indices):  # then each selects as many as it can
                counts = [min(count, width) for count in part.counts]
                order = torch.arange(counts[-1]).expand(len(counts), -1)
                found.append(Piece(part.rows, part.slots[: counts[-1]].expand_as(order), counts, order))
                continue
            own = indices[part.rows, :, None].long()
            at = (own * block_size + torch.arange(block_size)).masked_fill((own < 0).cumsum(1) > 0, len(part.slots))
            unseen = at.flatten(1) >= torch.tensor(part.counts)[:, None]
            counts = (~unseen).sum(1).tolist()
            order = unseen.argsort(dim=1, stable=True)[:, : max(1, *counts)]
            at = at.flatten(1).gather(1, order)
            # The rest of a row repeats its first key, which is read anyway.
            at = at.where(~unseen.gather(1, order), at[:, :1]).clamp(max=len(part.slots) - 1)
            found.append(Piece(part.rows, part.slots[at], counts, order))
    return found


def touch(pieces: list[Piece], *tensors: Tensor | None) -> None:
    slots = torch.cat([torch.zeros(0, dtype=torch.int64), *(piece.slots.unique() for piece in pieces)]).unique()
    for cache in tensors:
        if cache is not None:
            caches.touch(cache, caches.places(cache, slots), "block_table")


def for_training(
    query: Tensor,
    key: Tensor,
    sparse_indices: Tensor,
    lengths: tuple[Lengths, Lengths],
    layout: str,
    sparse_mode: int,
    band: tuple[int, int],
    block_size: int = 1,
) -> list[Piece]:
    """Nothing, where there are only shapes. The causal mode overrides a band."""
    check_layouts(query, key, layout, layout, sparse_mode, None)
    narrow = [sparse_mode == _FULL and tokens < max(query.shape[-3], key.shape[-3]) for tokens in band]
    unbuilt(pre_tokens=narrow[0], next_tokens=narrow[1])
    if not has_values(query):
        return []
    return selected(sequences(query, key, *lengths, sparse_mode), query, sparse_indices, block_size)

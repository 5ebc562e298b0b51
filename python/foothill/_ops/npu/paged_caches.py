"""Tokens into and out of paged caches."""

import torch
from torch import Tensor

from foothill._ops import caches
from foothill._ops.npu.namespace import operator
from foothill._ops.npu.variants import add_functional
from foothill._ops.registry import has_values, is_known, require, unbuilt

_COMPRESSION = "Tensor? compress_lens=None, Tensor? compress_seq_offsets=None, Tensor? seq_lens=None"


def _rows(tokens: Tensor, cache: Tensor, is_nz: bool = False) -> Tensor:
    """The cache as [blocks, block size, ...]."""
    shapes = tokens.shape, cache.shape
    require(tokens.dim() == 3 and cache.dim() == 4, "tokens {} and their cache {} must be 3-D and 4-D", *shapes)
    rows = cache.transpose(1, 2) if is_nz else cache
    fits = tokens.shape[1:].numel() == rows.shape[2:].numel() if is_nz else tokens.shape[1:] == rows.shape[2:]
    require(
        fits, "tokens of shape {} do not fit a cache of shape {} in the mode {}", *shapes, "PA_NZ" if is_nz else "Norm"
    )
    require(tokens.dtype == cache.dtype, "tokens of {} do not fit a cache of {}", tokens.dtype, cache.dtype)
    return rows


@operator(
    "npu_scatter_pa_kv_cache(Tensor key, Tensor value, Tensor(a!) key_cache, Tensor(b!) value_cache, "
    f"Tensor slot_mapping, *, {_COMPRESSION}, str? cache_mode='PA_NZ') -> ()"
)
def npu_scatter_pa_kv_cache(
    key: Tensor, value: Tensor, key_cache: Tensor, value_cache: Tensor, slot_mapping: Tensor, cache_mode: str | None
) -> None:
    """Writes keys and values to their slots, in the mode `PA_NZ` or `Norm`. A slot of -1 is skipped."""
    unbuilt(cache_mode=cache_mode not in ("PA_NZ", "Norm", None))
    key_rows, value_rows = (_rows(*pair, cache_mode == "PA_NZ") for pair in ((key, key_cache), (value, value_cache)))
    caches.store(key_rows, slot_mapping, key, "slot_mapping")
    caches.store(value_rows, slot_mapping, value, "slot_mapping")


@operator(
    f"npu_scatter_pa_cache.value(Tensor key, Tensor slot_mapping, *, {_COMPRESSION}, Tensor(a!) key_cache) "
    "-> Tensor(a!)"
)
def npu_scatter_pa_cache(key: Tensor, slot_mapping: Tensor, key_cache: Tensor) -> Tensor:
    """Writes keys alone to their slots."""
    caches.store(_rows(key, key_cache), slot_mapping, key, "slot_mapping")
    return key_cache


@operator(
    "npu_gather_pa_kv_cache(Tensor key_cache, Tensor value_cache, Tensor block_tables, Tensor seq_lens, "
    "Tensor(a!) key, Tensor(b!) value, *, Tensor? seq_offset=None, bool is_seq_lens_cumsum=False) -> ()"
)
def npu_gather_pa_kv_cache(
    key_cache: Tensor,
    value_cache: Tensor,
    block_tables: Tensor,
    seq_lens: Tensor,
    key: Tensor,
    value: Tensor,
    seq_offset: Tensor | None,
    is_seq_lens_cumsum: bool,
) -> None:
    """Packs each sequence's cached tokens into `key` and `value`. The caches are not in NZ."""
    pairs = (key, _rows(key, key_cache)), (value, _rows(value, value_cache))
    lengths = (seq_lens.diff() if is_seq_lens_cumsum else seq_lens).long()
    require(
        block_tables.dim() == 2 and lengths.dim() == 1 and block_tables.shape[0] >= lengths.shape[0],
        "block_tables {} must have a row for each of seq_lens {}",
        block_tables.shape,
        seq_lens.shape,
    )
    if not has_values(key):
        return
    room, (blocks, size) = min(key.shape[0], value.shape[0]), key_cache.shape[:2]
    require((lengths >= 0).all() & (lengths.sum() <= room), "seq_lens must add up to at most {} tokens", room)
    rows, ends = torch.arange(int(lengths.sum()) if is_known(lengths) else room), lengths.cumsum(0)
    owners = torch.bucketize(rows, ends[:-1], right=True)
    at = rows - (ends - lengths)[owners]
    columns = at // size + (0 if seq_offset is None else seq_offset[owners] // size)
    caches.check(block_tables, [owners, columns], "a sequence")
    numbers = block_tables[owners, columns].long()
    missing, found = (numbers < 0) | (numbers >= blocks), (numbers.clamp(0, blocks - 1), at % size)
    for tokens, cache in pairs:
        caches.touch(cache, found, "block_tables")
        caches.put(tokens, [rows], torch.where(missing[:, None, None], cache.new_zeros(()), cache[found]), "seq_lens")


add_functional(npu_scatter_pa_kv_cache)
add_functional(npu_gather_pa_kv_cache)

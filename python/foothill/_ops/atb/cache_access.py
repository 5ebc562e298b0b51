"""ATB's ways into and out of a paged cache of [blocks, rows, heads, size]."""

from typing import Any

from torch import Tensor

from foothill._ops import caches
from foothill._ops.atb.namespace import OPERATORS, operator
from foothill._ops.forms import bundled
from foothill._ops.npu.paged_caches import npu_gather_pa_kv_cache

_LOAD = (
    "Tensor key_cache, Tensor value_cache, Tensor block_table, Tensor context_lens, *, Tensor? seq_starts=None, "
    "bool cumsum=False"
)


@operator(
    "_npu_reshape_and_cache(Tensor key, Tensor value, Tensor(a!) key_cache, Tensor(b!) value_cache, "
    "Tensor slot_indices) -> ()"
)
def _npu_reshape_and_cache(
    key: Tensor, value: Tensor, key_cache: Tensor, value_cache: Tensor, slot_indices: Tensor
) -> None:
    """Writes keys and values to their slots. A slot of -1 is skipped."""
    caches.store(key_cache, slot_indices, key, "slot_indices")
    caches.store(value_cache, slot_indices, value, "slot_indices")


@operator("_npu_reshape_and_cache_siso(Tensor key, Tensor(a!) key_cache, Tensor slot_indices) -> ()")
def _npu_reshape_and_cache_siso(key: Tensor, key_cache: Tensor, slot_indices: Tensor) -> None:
    """Writes keys alone to their slots."""
    caches.store(key_cache, slot_indices, key, "slot_indices")


@bundled(operator, f"npu_paged_cache_load.out({_LOAD}, Tensor(a!) key, Tensor(b!) value) -> (Tensor(a!), Tensor(b!))")
def _load_into(call: Any) -> tuple[Tensor, Tensor]:
    stored = call.key_cache, call.value_cache, call.block_table, call.context_lens
    npu_gather_pa_kv_cache(*stored, call.key, call.value, seq_offset=call.seq_starts, is_seq_lens_cumsum=call.cumsum)
    return call.key, call.value


@bundled(operator, f"npu_paged_cache_load({_LOAD}) -> (Tensor, Tensor)", composite=True)
def npu_paged_cache_load(call: Any) -> tuple[Tensor, Tensor]:
    """Packs each sequence's cached keys and values. Unless it is given where to, the host waits for the lengths."""
    count = int(call.context_lens[-1] if call.cumsum else call.context_lens.sum())
    key, value = (cache.new_empty((count, *cache.shape[2:])) for cache in (call.key_cache, call.value_cache))
    OPERATORS["npu_paged_cache_load"].out(**vars(call), key=key, value=value)
    return key, value

"""The caching allocator's figures and controls. All are those of the predicted device."""

import collections
import contextlib
import pickle
import sys
import warnings
import weakref
from collections.abc import Iterator
from typing import Any

import torch

from foothill._device import backend, machine
from foothill._install import allocator
from foothill._io.errors import InputError
from torch_npu.npu import streams
from torch_npu.npu._absent import ABSENT
from torch_npu.npu._history import History
from torch_npu.npu.utils import Device, checked_index, device_count, init

__all__ = [
    "MemPool",
    "caching_allocator_alloc",
    "caching_allocator_delete",
    "empty_cache",
    "empty_virt_addr_cache",
    "get_allocator_backend",
    "get_per_process_memory_fraction",
    "host_empty_cache",
    "ipc_collect",
    "max_memory_allocated",
    "max_memory_cached",
    "max_memory_reserved",
    "mem_get_info",
    "memory_allocated",
    "memory_cached",
    "memory_reserved",
    "memory_snapshot",
    "memory_stats",
    "memory_stats_as_nested_dict",
    "memory_summary",
    "reset_accumulated_memory_stats",
    "reset_max_memory_allocated",
    "reset_max_memory_cached",
    "reset_peak_memory_stats",
    "set_per_process_memory_fraction",
    "use_mem_pool",
]

NPUPluggableAllocator = ABSENT["NPUPluggableAllocator"]

_capacity = machine.settings.chip.memory_bytes
_raw: dict[int, torch.Tensor] = {}
_history: History | None = None


def memory_stats_as_nested_dict(device: Device = None) -> dict[str, Any]:
    stats = machine.memory_stats(checked_index(device))
    split_limit = machine.heap_settings().max_split_bytes
    stats["max_split_size"] = split_limit if split_limit <= _capacity else -1
    return stats


def _flatten(prefix: str, value: Any) -> Iterator[tuple[str, int]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flatten(f"{prefix}.{key}" if prefix else key, inner)
    else:
        yield prefix, value


def memory_stats(device: Device = None) -> collections.OrderedDict[str, int]:
    return collections.OrderedDict(sorted(_flatten("", memory_stats_as_nested_dict(device))))


def _figure(device: Device, quantity: str, moment: str) -> int:
    return int(memory_stats_as_nested_dict(device)[quantity]["all"][moment])


def memory_allocated(device: Device = None) -> int:
    return _figure(device, "allocated_bytes", "current")


def max_memory_allocated(device: Device = None) -> int:
    return _figure(device, "allocated_bytes", "peak")


def memory_reserved(device: Device = None) -> int:
    return _figure(device, "reserved_bytes", "current")


def max_memory_reserved(device: Device = None) -> int:
    return _figure(device, "reserved_bytes", "peak")


def mem_get_info(device: Device = None) -> tuple[int, int]:
    return max(0, machine.free_bytes(checked_index(device))), _capacity


def reset_peak_memory_stats(device: Device = None) -> None:
    machine.reset_peaks(checked_index(device))


def reset_accumulated_memory_stats(device: Device = None) -> None:
    machine.reset_totals(checked_index(device))


memory_cached = memory_reserved
max_memory_cached = max_memory_reserved
reset_max_memory_allocated = reset_max_memory_cached = reset_peak_memory_stats


def empty_cache() -> None:
    backend.empty_cache()


def host_empty_cache() -> None:
    """No pinned memory is cached here."""


def empty_virt_addr_cache() -> None:
    """Addresses are never short here, and giving them up frees no memory."""


def caching_allocator_alloc(size: int, device: Device = None, stream: torch.Stream | int | None = None) -> int:
    index = checked_index(device)
    with streams.stream(streams.ExternalStream(stream, index) if isinstance(stream, int) else stream):
        block = torch.empty(size, dtype=torch.uint8, device=f"npu:{index}")
    _raw[block.data_ptr()] = block
    return block.data_ptr()


def caching_allocator_delete(mem_ptr: int) -> None:
    if _raw.pop(mem_ptr, None) is None and mem_ptr != 0:
        raise RuntimeError(f"invalid device pointer {mem_ptr:#x}: it is not from caching_allocator_alloc")


def _set_allocator_settings(settings: str) -> None:
    """Takes what PYTORCH_NPU_ALLOC_CONF does."""
    init()
    was_expandable = machine.heap_settings().expandable_segments
    try:
        heap = allocator.options({"PYTORCH_NPU_ALLOC_CONF": settings}).heap
    except InputError as error:
        raise RuntimeError(str(error)) from None
    if "expandable_segments" not in settings:
        heap.expandable_segments = was_expandable
    elif heap.expandable_segments != was_expandable and machine.segments():
        heap.expandable_segments = was_expandable
        warnings.warn(f"foothill keeps expandable_segments:{was_expandable} while memory is reserved", stacklevel=2)
    machine.configure_heaps(heap)


def ipc_collect() -> None:
    """No memory is shared between processes here, so there is none to collect."""


def get_allocator_backend() -> str:
    return "native"


def set_per_process_memory_fraction(fraction: float, device: Device = None) -> None:
    if not isinstance(fraction, float):
        raise TypeError(f"Invalid type for fraction argument, must be `float`, but got {type(fraction).__name__}")
    if not 0 <= fraction <= 1:
        raise ValueError(f"Invalid fraction value: {fraction}. Allowed range: 0~1")
    init()
    machine.limit_memory(checked_index(device), int(fraction * _capacity))


def get_per_process_memory_fraction(device: Device = None) -> float:
    init()
    return machine.memory_limit(checked_index(device)) / _capacity


def memory_snapshot(mempool_id: tuple[int, int] | None = None) -> list[dict[str, Any]]:
    live = _history.live if _history else {}
    return [
        {
            "device": device,
            "address": blocks[0][0],
            "total_size": held,
            "allocated_size": sum(size for _, size, _, allocated, _ in blocks if allocated),
            "active_size": sum(size for _, size, _, allocated, draining in blocks if allocated or draining),
            "requested_size": sum(requested for _, _, requested, _, _ in blocks),
            "stream": stream,
            "segment_type": "small" if small else "large",
            "segment_pool_id": (0, pool),
            "is_expandable": machine.heap_settings().expandable_segments,
            "blocks": [
                {
                    "address": address,
                    "size": size,
                    "requested_size": requested,
                    "state": "active_allocated" if allocated else "active_pending_free" if draining else "inactive",
                    "frames": live[address]["frames"] if address in live else [],
                }
                for address, size, requested, allocated, draining in blocks
            ],
        }
        for device, stream, pool, small, held, blocks in machine.segments()
        if mempool_id is None or pool == mempool_id[1]
    ]


def _record_memory_history(
    enabled: str | bool | None = "all",
    context: str | None = "all",
    stacks: str = "all",
    max_entries: int = sys.maxsize,
    device: Device = None,
) -> None:
    """Of all devices. The stacks are Python's, and a release has that of its allocation."""
    global _history
    if _history is not None:
        _history.close()
    _history = History(0 if enabled == "state" else max_entries, context is not None) if enabled else None


def _snapshot(device: Device = None, augment_with_fx_traces: bool = False) -> dict[str, Any]:
    if _history is not None:
        _history.look()
    entries = list(_history.entries) if _history else []
    traces = [[entry for entry in entries if entry["device"] == index] for index in range(device_count())]
    return {"segments": memory_snapshot(), "device_traces": traces}


def _dump_snapshot(filename: str = "dump_snapshot.pickle", augment_with_fx_traces: bool = False) -> None:
    with open(filename, "wb") as file:
        pickle.dump(_snapshot(), file)


def memory_summary(device: Device = None, abbreviated: bool = False) -> str:
    stats = memory_stats_as_nested_dict(device)
    titles = {
        "allocated_bytes": "Allocated memory",
        "active_bytes": "Active memory",
        "requested_bytes": "Requested memory",
        "reserved_bytes": "NPU reserved memory",
        "inactive_split_bytes": "Non-releasable memory",
        "allocation": "Allocations",
        "active": "Active allocs",
        "segment": "NPU reserved segments",
        "inactive_split": "Non-releasable allocs",
    }
    lines = [
        f"PyTorch NPU memory summary, device ID {checked_index(device)} (predicted by foothill)",
        f"NPU OOMs: {stats['num_ooms']}, allocation retries: {stats['num_alloc_retries']}",
        f"{'Metric':<24}" + "".join(f"{title:>18}" for title in ("Cur Usage", "Peak Usage", "Tot Alloc", "Tot Freed")),
    ]
    for quantity, title in titles.items():
        unit = " B" if quantity.endswith("_bytes") else "  "
        for pool in ("all",) if abbreviated else ("all", "large_pool", "small_pool"):
            label = title if pool == "all" else f"  from {pool.replace('_', ' ')}"
            lines.append(f"{label:<24}" + "".join(f"{value:>16,}{unit}" for value in stats[quantity][pool].values()))
    return "\n".join(lines) + "\n"


def hold_pool(owner: object, pool: int) -> weakref.finalize:  # type: ignore[type-arg]
    """Keeps a pool's memory until the owner goes, or the result is called."""
    machine.use_pool(pool)
    return weakref.finalize(owner, machine.leave_pool, pool)


class MemPool:
    """Memory that only allocations under use_mem_pool() share."""

    def __init__(self, allocator: object = None, use_on_oom: bool = False, no_split: bool = False) -> None:
        if allocator is not None:
            raise NotImplementedError("foothill does not support MemPool(allocator=...): that is a vendor binary")
        if use_on_oom or no_split:
            raise NotImplementedError("foothill does not support a MemPool with use_on_oom or no_split")
        self.id = (0, machine.new_pool())
        hold_pool(self, self.id[1])

    def snapshot(self) -> list[dict[str, Any]]:
        return memory_snapshot(self.id)


@contextlib.contextmanager
def use_mem_pool(pool: MemPool, device: Device = None) -> Iterator[None]:
    checked_index(device)
    outer = backend.exchange_pool(pool.id[1])
    try:
        yield
    finally:
        backend.exchange_pool(outer)

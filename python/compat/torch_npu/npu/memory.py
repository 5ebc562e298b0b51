"""The caching allocator's figures and controls. All are those of the predicted device."""

import collections
import contextlib
import weakref
from collections.abc import Iterator
from typing import Any

from foothill._device import backend, machine
from torch_npu.npu.utils import Device, checked_index, init

__all__ = [
    "MemPool",
    "empty_cache",
    "get_allocator_backend",
    "get_per_process_memory_fraction",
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

_capacity = machine.settings.chip.memory_bytes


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
    return _capacity - memory_reserved(device), _capacity


def reset_peak_memory_stats(device: Device = None) -> None:
    machine.reset_peaks(checked_index(device))


def reset_accumulated_memory_stats(device: Device = None) -> None:
    machine.reset_totals(checked_index(device))


memory_cached = memory_reserved
max_memory_cached = max_memory_reserved
reset_max_memory_allocated = reset_max_memory_cached = reset_peak_memory_stats


def empty_cache() -> None:
    backend.empty_cache()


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


def memory_snapshot() -> list[dict[str, Any]]:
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
                }
                for address, size, requested, allocated, draining in blocks
            ],
        }
        for device, stream, pool, small, held, blocks in machine.segments()
    ]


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

    def __init__(self, allocator: object = None) -> None:
        if allocator is not None:
            raise NotImplementedError("foothill does not support MemPool(allocator=...): that is a vendor binary")
        self.id = (0, machine.new_pool())
        hold_pool(self, self.id[1])

    def snapshot(self) -> list[dict[str, Any]]:
        return [segment for segment in memory_snapshot() if segment["segment_pool_id"] == self.id]


@contextlib.contextmanager
def use_mem_pool(pool: MemPool, device: Device = None) -> Iterator[None]:
    checked_index(device)
    outer = backend.exchange_pool(pool.id[1])
    try:
        yield
    finally:
        backend.exchange_pool(outer)

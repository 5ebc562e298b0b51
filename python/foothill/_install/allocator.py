"""The caching allocator's options, which the vendor reads at the device's first use."""

import dataclasses
import os
import re
from collections.abc import Mapping
from typing import Any

from foothill import _core
from foothill._io.errors import InputError

_VARIABLES = ("PYTORCH_NPU_ALLOC_CONF", "PYTORCH_ALLOC_CONF")
_SWITCH, _WHOLE, _SHARE = "True|False", r"\d{1,9}", r"0?\.\d+|[01]\.?0*"
_POWER = "0|1|2|4|8|16|32|64|128|256|512|1024"

# With the values that each takes. Those that are not used below tune how pages are mapped, or the host's memory.
_OPTIONS = {
    **dict.fromkeys(("expandable_segments", "pin_memory_expandable_segments", "pinned_mem_register"), _SWITCH),
    **dict.fromkeys(("multi_stream_lazy_reclaim", "release_lock_on_npumalloc", "throw_on_npumalloc_oom"), _SWITCH),
    "pinned_use_background_threads": _SWITCH,
    **dict.fromkeys(("max_split_size_mb", "max_non_split_rounding_mb", "base_addr_aligned_kb"), _WHOLE),
    **dict.fromkeys(("large_segment_size_mb", "segment_size_mb", "pinned_reserve_segment_size_mb"), _WHOLE),
    **dict.fromkeys(("pinned_max_round_threshold_mb", "pinned_max_cached_size_mb"), _WHOLE),
    **dict.fromkeys(("garbage_collection_threshold", "per_process_memory_fraction"), _SHARE),
    "page_size": "1g",
    "roundup_power2_divisions": rf"{_POWER}|\[(([1-9]\d{{0,8}}|>):({_POWER})(,|(?=\])))+\]",
}


@dataclasses.dataclass(frozen=True)
class Options:
    heap: _core.HeapSettings
    memory_fraction: float


def _divisions(text: str) -> list[int]:
    """For each doubling from 1 MiB on. In a list, a size holds from the one before it, and ">" for the rest."""
    found, start = [0] * 16, 0
    for size, count in re.findall(r"(\d+|>):(\d+)", text) or [(">", text)]:
        end = len(found) if size == ">" else min(int(size).bit_length(), len(found))
        found[start:end] = [int(count)] * max(0, end - start)
        start = end
    return found


def _given(variables: Mapping[str, str]) -> tuple[str, dict[str, Any]]:
    names = [name for name in _VARIABLES if name in variables]
    if len(names) > 1:
        raise InputError(f"{' and '.join(names)} are both set, which the device refuses; set only one")
    name = (names or _VARIABLES)[0]
    found = {}
    for option in re.findall(r"(?:\[[^]]*]|[^,])+", variables.get(name, "").replace(" ", "")):
        key, _, value = option.partition(":")
        if key not in _OPTIONS:
            raise InputError(f"{name}: cannot use {option!r}; the options are {', '.join(sorted(_OPTIONS))}")
        if not re.fullmatch(_OPTIONS[key], value):
            raise InputError(f"{name}: cannot use {option!r}, as that is no value for {key}")
        found[key] = value
    return name, found


def options(variables: Mapping[str, str] = os.environ) -> Options:
    name, given = _given(variables)
    heap = _core.HeapSettings()
    heap.caching = os.environ.get("PYTORCH_NO_NPU_MEMORY_CACHING") != "1"
    heap.expandable_segments = given.get("expandable_segments") == "True"
    if heap.expandable_segments and (refused := given.keys() & {"max_split_size_mb", "garbage_collection_threshold"}):
        raise InputError(f"{name}: the device refuses {min(refused)} together with expandable_segments:True")

    def size(key: str, least_mb: int, default: int) -> int:
        if key in given and int(given[key]) < least_mb:
            raise InputError(f"{name}: cannot use '{key}:{given[key]}', as it must be at least {least_mb}")
        return int(given[key]) << 20 if key in given else default

    heap.large_segment_bytes = size("large_segment_size_mb", 11, size("segment_size_mb", 20, heap.large_segment_bytes))
    heap.max_split_bytes = size("max_split_size_mb", heap.large_segment_bytes >> 20, heap.max_split_bytes)
    heap.max_unsplit_slack = size("max_non_split_rounding_mb", 20, heap.max_unsplit_slack)
    heap.divisions = _divisions(given.get("roundup_power2_divisions", "0"))
    return Options(heap, float(given.get("per_process_memory_fraction", 1)))

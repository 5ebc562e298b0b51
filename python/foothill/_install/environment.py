"""The vendor's environment variables, as the settings of a machine."""

import os
import re

from foothill import _core
from foothill._calibration import store
from foothill._io.errors import InputError
from foothill._processes.recording import Recording

DEVICE_COUNT = 8
NO_VALUES = "FOOTHILL_NO_VALUES"

# These only tune when the real allocator gives memory back, or how it maps pages.
_TUNING_OPTIONS = ("garbage_collection_threshold", "base_addr_aligned_kb", "page_size", "segment_size_mb")


def skips_values() -> bool:
    return os.environ.get(NO_VALUES) == "1"


def visible_devices() -> list[int]:
    text = os.environ.get("ASCEND_RT_VISIBLE_DEVICES")
    if text is None:
        return list(range(DEVICE_COUNT))
    ids: list[int] = []
    for item in text.split(","):
        if not re.fullmatch(r"\s*\d{1,9}\s*", item) or int(item) >= DEVICE_COUNT:
            break
        if ids and int(item) <= ids[-1]:
            return []
        ids.append(int(item))
    return ids


def _configure_heap(heap: _core.HeapSettings) -> None:
    heap.caching = os.environ.get("PYTORCH_NO_NPU_MEMORY_CACHING") != "1"
    for option in filter(None, os.environ.get("PYTORCH_NPU_ALLOC_CONF", "").replace(" ", "").split(",")):
        key, _, value = option.partition(":")
        if key == "expandable_segments" and value in ("True", "False"):
            heap.expandable_segments = value == "True"
        elif key == "max_split_size_mb" and re.fullmatch(r"\d{1,9}", value) and int(value) > 20:
            heap.max_split_bytes = int(value) << 20
        elif key not in _TUNING_OPTIONS:
            raise InputError(
                f"PYTORCH_NPU_ALLOC_CONF: cannot use {option!r}; "
                "foothill knows expandable_segments:True|False and max_split_size_mb:N with N over 20"
            )


def machine_settings(device: str | None = None, calibration: str | None = None) -> _core.Settings:
    settings = _core.Settings()
    settings.costs = store.cost_model(device, calibration, warn=Recording.requested() is None)  # else `run` has
    settings.devices = len(visible_devices())
    settings.streams_per_device = 8 if os.environ.get("STREAMS_PER_DEVICE") == "8" else 32
    settings.launch_blocking = os.environ.get("ASCEND_LAUNCH_BLOCKING") == "1"
    settings.skips_values = skips_values()
    _configure_heap(settings.heap)
    return settings

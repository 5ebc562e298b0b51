"""How the vendor's runtime is to schedule work. These are checked and kept, and change no value or predicted time."""

import os

import torch

from foothill._device import machine
from torch_npu.npu.utils import checked_index

__all__ = [
    "get_device_limit",
    "get_stream_limit",
    "get_task_queue_enable",
    "reset_stream_limit",
    "set_device_limit",
    "set_op_timeout_ms",
    "set_stream_limit",
    "set_task_queue_enable",
    "super_kernel_scope_begin",
    "super_kernel_scope_end",
]

Cores = dict[str, int]

_ALL = {"cube_core_num": machine.settings.chip.cube_cores, "vector_core_num": machine.settings.chip.vector_cores}

_of_devices: dict[int, Cores] = {}
_of_streams: dict[tuple[int, int], Cores] = {}
_task_queue: int | None = None


def _chosen(*counts: int) -> Cores:
    """-1 leaves a limit as it is."""
    cores = {name: count for name, count in zip(_ALL, counts, strict=True) if count != -1}
    if not all(0 <= count <= _ALL[name] for name, count in cores.items()):
        raise RuntimeError(f"cannot limit a device to {cores}, as it has {_ALL}")
    return cores


def get_device_limit(device: int) -> Cores:
    if type(device) is not int:
        raise TypeError(f"device must be an int, but got {type(device).__name__}")
    return _ALL | _of_devices.get(checked_index(device), {})


def set_device_limit(device: int, cube_num: int = -1, vector_num: int = -1) -> None:
    if _of_devices:
        raise RuntimeError("set_device_limit has already been called; a process can call it only once.")
    _of_devices[device] = get_device_limit(device) | _chosen(cube_num, vector_num)


def _of_stream(stream: torch.Stream) -> Cores:
    if not isinstance(stream, torch.Stream):
        raise AssertionError(f"stream must be a torch.npu.Stream, but got {type(stream).__name__}")
    return _of_streams.setdefault((stream.device_index, stream.stream_id), {})


def get_stream_limit(stream: torch.Stream) -> Cores:
    own = _of_stream(stream)
    return get_device_limit(stream.device_index) | own


def set_stream_limit(stream: torch.Stream, cube_num: int = -1, vector_num: int = -1) -> None:
    _of_stream(stream).update(_chosen(cube_num, vector_num))


def reset_stream_limit(stream: torch.Stream) -> None:
    _of_stream(stream).clear()


def get_task_queue_enable() -> int:
    return {"0": 0, "2": 2}.get(os.environ.get("TASK_QUEUE_ENABLE", ""), 1) if _task_queue is None else _task_queue


def set_task_queue_enable(mode: int | str) -> None:
    global _task_queue
    if int(mode) not in (0, 1, 2):
        raise RuntimeError(f"mode must be 0, 1, or 2, but got {mode}.")
    _task_queue = int(mode)


def set_op_timeout_ms(timeout: int) -> None:
    """No kernel is timed out here."""


def super_kernel_scope_begin(scope_name: str | None = None) -> None:
    """The kernels of a scope stay apart here."""


super_kernel_scope_end = super_kernel_scope_begin

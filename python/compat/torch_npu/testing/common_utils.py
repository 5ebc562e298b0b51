import contextlib
import functools
import os
import re
import unittest
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

import torch_npu
from torch_npu import npu

_NO_CAST = -1

Decorator = Callable[[Any], Any]


def get_npu_device() -> str:
    return f"npu:{os.environ.get('SET_NPU_DEVICE', '0')}"


def set_npu_device() -> str:
    device = get_npu_device()
    npu.set_device(device)
    return device


def _pair(tensor: torch.Tensor, npu_format: int, device: str | None) -> tuple[torch.Tensor, torch.Tensor]:
    moved = tensor.to(device or get_npu_device())
    return tensor, moved if npu_format == _NO_CAST else torch_npu.npu_format_cast(moved, npu_format)


def create_common_tensor(
    item: Sequence[Any], minValue: float, maxValue: float, device: str | None = None
) -> tuple[torch.Tensor, torch.Tensor]:
    """The same uniform values on the CPU and on the device. `item` is [NumPy dtype, format, shape]."""
    dtype, npu_format, shape = item
    return _pair(
        torch.from_numpy(np.asarray(np.random.uniform(minValue, maxValue, shape)).astype(dtype)), npu_format, device
    )


def create_dtype_tensor(
    shape: Sequence[int],
    dtype: torch.dtype,
    npu_format: int = _NO_CAST,
    min_value: int = -5,
    max_value: int = 5,
    no_zero: bool = False,
    device: str | None = None,
) -> tuple[torch.Tensor, torch.Tensor]:
    if dtype == torch.bool:
        tensor = torch.randint(0, 2, tuple(shape)).bool()
    elif dtype.is_floating_point or dtype.is_complex:
        tensor = torch.empty(tuple(shape)).uniform_(min_value, max_value).to(dtype)
    else:
        tensor = torch.randint(max(min_value, torch.iinfo(dtype).min), max_value, tuple(shape)).to(dtype)
    return _pair(tensor.masked_fill(tensor == 0, 1) if no_zero else tensor, npu_format, device)


@contextlib.contextmanager
def freeze_rng_state() -> Iterator[None]:
    with torch.random.fork_rng([npu.current_device()], device_type="npu"):
        yield


@functools.cache
def get_cycles_per_ms() -> float:
    cycles = 10**9
    start, end = npu.Event(enable_timing=True), npu.Event(enable_timing=True)
    start.record()
    npu._sleep(cycles)
    end.record()
    return cycles / start.elapsed_time(end)


def SupportedDevices(supported_devices: Sequence[str]) -> Decorator:
    name = npu.get_device_name(0)
    family = name[:12] if name.startswith("Ascend910_") else name[:10]
    return unittest.skipUnless(family in supported_devices, f"Only run on {supported_devices}, but this is {name}")


def SkipIfNotGteCANNVersion(base_version: str) -> Decorator:
    def numbers(version: str) -> list[int]:
        # A release candidate comes before release 0: 8.2.RC1 is older than 8.2.0.
        parts = re.findall(r"(RC|T)?(\d+)", version.upper())
        return [int(digits) - (1000 if early else 0) for early, digits in parts]

    is_new_enough = numbers(npu.utils.get_cann_version()) >= numbers(base_version)
    return unittest.skipUnless(is_new_enough, f"Only run on CANN {base_version} or newer")

import contextlib
import copy
import functools
import itertools
import os
import unittest
from collections.abc import Callable, Iterable, Iterator, Sequence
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
    """As with the vendor, any dtype but bool, float16 and float32 gives int32."""
    if dtype in (torch.float16, torch.float32):
        tensor = torch.from_numpy(np.asarray(np.random.uniform(min_value, max_value, shape))).to(dtype)
    else:
        low, high, dtype = (0, 1, dtype) if dtype == torch.bool else (min_value, max_value, torch.int32)
        tensor, npu_format = torch.from_numpy(np.random.randint(low, high + 1, shape)).to(dtype), _NO_CAST
    return _pair(tensor.masked_fill(tensor == 0, 1) if no_zero else tensor, npu_format, device)


def test_2args_broadcast(fn: Callable[..., torch.Tensor]) -> list[list[Any]]:
    """What `fn` gives on the CPU and on the device, for operands that broadcast."""
    results = []
    for shapes in (((2, 3, 4, 5), (1, 1, 1)), ((2, 3, 4, 5), (4, 5))):
        pairs = [create_common_tensor([np.float32, _NO_CAST, shape], 0, 1) for shape in shapes]
        results.append([fn(*operands).cpu().numpy() for operands in zip(*pairs, strict=True)])
    return results


vars(test_2args_broadcast)["__test__"] = False


def iter_indices(tensor: torch.Tensor) -> Iterable[Any]:
    return itertools.product(*map(range, tensor.shape)) if tensor.dim() > 1 else range(sum(tensor.shape))


def is_iterable(obj: Any) -> bool:
    try:
        iter(obj)
    except TypeError:
        return False
    return True


def _create_scaling_models_optimizers(
    device: str = "npu", optimizer_ctor: Any = torch.optim.SGD, optimizer_kwargs: dict[str, Any] | None = None
) -> tuple[Any, ...]:
    """Two equal models, to train with and without a scaler, and then their optimizers."""
    first = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Linear(8, 8)).to(device)
    models, options = (first, copy.deepcopy(first)), {"lr": 1.0} | (optimizer_kwargs or {})
    return *models, *(optimizer_ctor(model.parameters(), **options) for model in models)


def _create_scaling_case(
    device: str = "npu",
    dtype: torch.dtype = torch.float,
    optimizer_ctor: Any = torch.optim.SGD,
    optimizer_kwargs: dict[str, Any] | None = None,
) -> tuple[Any, ...]:
    """Those, then four pairs of an input and a target, the loss, and the step that is to overflow."""
    data = [tuple(torch.randn(8, 8, dtype=dtype, device=device) for _ in range(2)) for _ in range(4)]
    return *_create_scaling_models_optimizers(device, optimizer_ctor, optimizer_kwargs), data, torch.nn.MSELoss(), 2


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
    family = name[: 12 if name.startswith("Ascend910_") else 9 if name.startswith("Ascend950") else 10]
    return unittest.skipUnless(family in supported_devices, f"Only run on {supported_devices}, but this is {name}")


def SkipIfNotGteCANNVersion(base_version: str, module: str = "CANN") -> Decorator:
    is_new_enough = npu.utils._is_gte_cann_version(base_version, module)
    return unittest.skipUnless(is_new_enough, f"Only run on {module} {base_version} or newer")


def SkipIfNoLapack() -> Decorator:
    return unittest.skipUnless(torch._C.has_lapack, "PyTorch was compiled without LAPACK")

"""Devices and their properties."""

import dataclasses
import math
import os
import re
import uuid
import warnings
from collections.abc import Callable

import torch

from foothill._device import backend, machine, pitfalls

__all__ = [
    "_get_device_index",
    "_is_in_bad_fork",
    "_lazy_call",
    "_lazy_init",
    "can_device_access_peer",
    "clear_npu_overflow_flag",
    "current_blas_handle",
    "current_device",
    "device",
    "device_count",
    "device_of",
    "get_device_capability",
    "get_device_name",
    "get_device_properties",
    "get_npu_overflow_flag",
    "get_soc_version",
    "init",
    "is_available",
    "is_bf16_supported",
    "is_initialized",
    "set_device",
    "synchronize",
    "utilization",
]

Device = torch.device | str | int | None

_settings = machine.settings
_chip = _settings.chip

_TOOLKIT = ("CANN", "RUNTIME", "COMPILER", "HCCL", "TOOLKIT", "OPP", "OPP_KERNEL")


def get_cann_version(module: str = "CANN") -> str:
    """The release of the vendor's toolkit whose behaviour foothill follows."""
    return "8.5.0" if module in _TOOLKIT else ""


def _is_gte_cann_version(version: str, module: str = "CANN") -> bool:
    def numbers(release: str) -> list[int]:
        # A release candidate comes before release 0: 8.2.RC1 is older than 8.2.0.
        parts = re.findall(r"(RC|T)?(\d+)", release.upper())
        return [int(digits) - (1000 if early else 0) for early, digits in parts]

    return numbers(get_cann_version(module)) >= numbers(version)


def is_available() -> bool:
    return device_count() > 0


def device_count() -> int:
    return int(backend.device_count())


def init() -> None:
    backend.initialize()


_lazy_init = init


def _lazy_call(cb: Callable[[], object]) -> None:
    """The vendor waits for the device's first use. Here all that a callback may set exists before that."""
    cb()


def is_initialized() -> bool:
    return bool(backend.initialized())


def _is_in_bad_fork() -> bool:
    return bool(backend.in_bad_fork())


def current_device() -> int:
    init()
    return int(backend.current_device())


def _get_device_index(device: "Device | device", optional: bool = False, allow_cpu: bool = False) -> int:
    if isinstance(device, int):
        return device
    if isinstance(device, _Context):
        return device.idx
    if isinstance(device, str):
        device = torch.device(device)
    if isinstance(device, torch.device) and device.type == "cpu" and allow_cpu:
        return -1
    if device is not None and getattr(device, "type", None) != "npu":
        raise ValueError(f"Expected a npu device, but got: {device}")
    if device is not None and device.index is not None:
        return device.index
    if not optional:
        raise ValueError(f"Expected a torch.device with a specified index or an integer, but got: {device}")
    return int(backend.current_device())


def checked_index(device: Device) -> int:
    index = _get_device_index(device, optional=True)
    if not 0 <= index < device_count():
        raise AssertionError(f"Invalid device id {index}; there are {device_count()} devices")
    return index


def set_device(device: Device) -> None:
    index = _get_device_index(device, optional=True)
    if index >= 0:
        init()
        backend.set_device(index)


class device:
    """Makes a device current for the length of a with block. A negative index changes nothing."""

    def __init__(self, device: Device) -> None:
        self.idx = _get_device_index(device, optional=True)
        self.prev_idx = -1

    def __enter__(self) -> None:
        self.prev_idx = backend.current_device() if self.idx >= 0 else -1
        set_device(self.idx)

    def __exit__(self, *exception: object) -> None:
        set_device(self.prev_idx)


_Context = device


class device_of(device):
    def __init__(self, obj: torch.Tensor | torch.UntypedStorage) -> None:
        super().__init__(obj.device if obj.device.type == "npu" else -1)


def synchronize(device: Device = None) -> None:
    backend.synchronize(_get_device_index(device, optional=True))


def can_device_access_peer(device_id: Device, peer_device_id: Device) -> bool:
    return checked_index(device_id) != checked_index(peer_device_id)


def utilization(device: Device = None) -> int:
    """The percentage of predicted time so far in which some stream was busy."""
    checked_index(device)
    return round(100 * machine.busy_share())


def is_bf16_supported(including_emulation: bool = False) -> bool:
    return True


def is_support_inf_nan() -> bool:
    """Older chips saturate, and raise a flag."""
    return True


def npu_check_overflow(grad: torch.Tensor | float) -> bool:
    if not isinstance(grad, torch.Tensor | float):
        raise RuntimeError(f"Unsupported type {type(grad).__name__}; expected a tensor or a float")
    return not math.isfinite(grad if isinstance(grad, float) else grad.float().sum().item())


def get_npu_overflow_flag() -> bool:
    raise RuntimeError(f"{_chip.name} has no overflow flag; use torch.npu.utils.npu_check_overflow")


def clear_npu_overflow_flag() -> None:
    warnings.warn(f"{_chip.name} has no overflow flag to clear", stacklevel=2)


def current_blas_handle() -> None:
    warnings.warn("An NPU has no BLAS handle", stacklevel=2)


def get_soc_version() -> int:
    return _chip.soc_version


def get_device_name(device_name: Device = None) -> str:
    checked_index(device_name)
    return _chip.name


def get_device_capability(device: Device = None) -> tuple[int, int] | None:
    major, _, minor = os.environ.get("TORCH_NPU_DEVICE_CAPABILITY", "").partition(".")
    if major.isdecimal() and minor.isdecimal():
        return int(major), int(minor)
    backend.note_rule("no-device-capability", "get_device_capability")
    return None


_NONE_ON_AN_NPU = (
    "gcnArchName is_integrated is_multi_gpu_board major max_threads_per_multi_processor minor "
    "regs_per_multiprocessor warp_size"
)
# With an A100's, to go on with.
_ONLY_CUDAS = {
    "shared_memory_per_block": 48 << 10,
    "shared_memory_per_block_optin": 163 << 10,
    "shared_memory_per_multiprocessor": 164 << 10,
    "max_threads_per_block": 1024,
    "clock_rate": 1_410_000,
    "memory_clock_rate": 1_593_000,
    "memory_bus_width": 5120,
    **dict.fromkeys(("pci_bus_id", "pci_device_id", "pci_domain_id"), 0),
}


@dataclasses.dataclass(frozen=True)
class _NPUDeviceProperties:
    name: str
    total_memory: int
    cube_core_num: int
    vector_core_num: int
    L2_cache_size: int
    uuid: uuid.UUID
    multi_processor_count: int

    @staticmethod
    def _remedy(name: str) -> str:
        if name not in ("major", "minor"):
            return "use a number of your own"
        return f"use get_device_capability()[{int(name == 'minor')}], and set TORCH_NPU_DEVICE_CAPABILITY=8.0"

    def __getattr__(self, name: str) -> int | None:
        if name in _NONE_ON_AN_NPU.split():
            backend.note_rule("no-device-capability", f"get_device_properties().{name}", "", self._remedy(name))
            return None
        if name not in _ONLY_CUDAS:
            raise AttributeError(f"'_NPUDeviceProperties' object has no attribute {name!r}")
        pitfalls.lacks("_NPUDeviceProperties", name, self._remedy(name))
        return _ONLY_CUDAS[name]


def get_device_properties(device_name: Device = None) -> _NPUDeviceProperties:
    return _NPUDeviceProperties(
        name=_chip.name,
        total_memory=_chip.memory_bytes,
        cube_core_num=_chip.cube_cores,
        vector_core_num=_chip.vector_cores,
        L2_cache_size=_chip.l2_bytes,
        uuid=uuid.uuid5(uuid.NAMESPACE_OID, f"{_chip.name}:{checked_index(device_name)}"),
        multi_processor_count=_chip.vector_cores,
    )

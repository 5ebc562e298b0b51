"""The generation of the chosen chip."""

import enum

import torch_npu


class NPUDevice(enum.Enum):
    UNDEFINED = enum.auto()
    A2 = enum.auto()
    A3 = enum.auto()
    A5 = enum.auto()
    Duo = enum.auto()


_SOC_VERSIONS = {
    NPUDevice.Duo: range(200, 206),
    NPUDevice.A2: range(220, 226),
    NPUDevice.A3: range(250, 257),
    NPUDevice.A5: range(260, 261),
}

PLATFORM: NPUDevice | None = None


def _detect() -> NPUDevice:
    try:
        version = torch_npu.npu.get_soc_version() if torch_npu.npu.device_count() > 0 else None
    except RuntimeError:
        version = None
    return next((kind for kind, versions in _SOC_VERSIONS.items() if version in versions), NPUDevice.UNDEFINED)


def get_npu_device() -> NPUDevice:
    global PLATFORM
    if PLATFORM is None:
        PLATFORM = _detect()
    return PLATFORM


def is_a5_device() -> bool:
    return get_npu_device() == NPUDevice.A5

"""The generation of the chosen chip."""

import enum

import torch_npu
from foothill._hooks.dynamo import computed_once
from foothill._ops.mindiesd.platforms import platform_of


class NPUDevice(enum.Enum):
    UNDEFINED = enum.auto()
    A2 = enum.auto()
    A3 = enum.auto()
    A5 = enum.auto()
    Duo = enum.auto()


PLATFORM: NPUDevice | None = None


def _detect() -> NPUDevice:
    try:
        version = torch_npu.npu.get_soc_version() if torch_npu.npu.device_count() > 0 else None
    except RuntimeError:
        version = None
    return NPUDevice[platform_of(version)]


@computed_once
def get_npu_device() -> NPUDevice:
    global PLATFORM
    if PLATFORM is None:
        PLATFORM = _detect()
    return PLATFORM


def is_a5_device() -> bool:
    return get_npu_device() == NPUDevice.A5

import torch

from mindiesd.utils.exception import ConfigError, ModelExecError, ModelInitError, ParametersInvalid, TorchError
from mindiesd.utils.logs.logging import logger

__all__ = [
    "ConfigError",
    "ModelExecError",
    "ModelInitError",
    "ParametersInvalid",
    "TorchError",
    "is_npu_available",
    "logger",
]


def is_npu_available() -> bool:
    return bool(torch.get_device_module("npu").is_available())

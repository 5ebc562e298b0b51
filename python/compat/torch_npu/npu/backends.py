"""Switches of PyTorch's own, under the names that torch.npu gives them."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch.backends.cuda import (
    enable_flash_sdp,
    enable_math_sdp,
    enable_mem_efficient_sdp,
    flash_sdp_enabled,
    math_sdp_enabled,
    mem_efficient_sdp_enabled,
)

from torch_npu.npu.npu_config import conv

__all__ = [
    "_get_deterministic_level",
    "aclnn",
    "disable_deterministic_with_backward",
    "enable_deterministic_with_backward",
    "enable_flash_sdp",
    "enable_math_sdp",
    "enable_mem_efficient_sdp",
    "flash_sdp_enabled",
    "math_sdp_enabled",
    "mem_efficient_sdp_enabled",
    "preferred_linalg_library",
    "sdp_kernel",
    "set_deterministic_level",
]

_level = 0


@contextlib.contextmanager
def sdp_kernel(enable_flash: bool = True, enable_math: bool = True, enable_mem_efficient: bool = True) -> Iterator[Any]:
    def choose(flash: bool, math: bool, mem_efficient: bool) -> None:
        enable_flash_sdp(flash)
        enable_math_sdp(math)
        enable_mem_efficient_sdp(mem_efficient)

    before = flash_sdp_enabled(), math_sdp_enabled(), mem_efficient_sdp_enabled()
    choose(enable_flash, enable_math, enable_mem_efficient)
    try:
        yield {}
    finally:
        choose(*before)


def preferred_linalg_library(backend: object = None) -> torch._C._LinalgBackend:
    """The NPU has no choice of library."""
    return torch._C._LinalgBackend.Default


class _Aclnn:
    @property
    def allow_hf32(self) -> bool:
        return bool(conv.allow_hf32)

    @allow_hf32.setter
    def allow_hf32(self, allowed: bool) -> None:
        conv.allow_hf32 = allowed

    @contextlib.contextmanager
    def flags(self, allow_hf32: bool = True) -> Iterator[None]:
        before, self.allow_hf32 = self.allow_hf32, allow_hf32
        try:
            yield
        finally:
            self.allow_hf32 = before

    def version(self) -> None:
        """The vendor gives none either."""


aclnn = _Aclnn()


def set_deterministic_level(level: int) -> None:
    global _level
    torch.use_deterministic_algorithms(level > 0)
    _level = level


def _get_deterministic_level() -> int:
    return max(_level, 1) if torch.are_deterministic_algorithms_enabled() else 0


class _SwitchDeterminism(torch.autograd.Function):
    """The backward pass comes from the other side, so there it switches the other way."""

    @staticmethod
    def forward(ctx: Any, tensor: torch.Tensor, on: bool) -> torch.Tensor:
        ctx.on = on
        torch.use_deterministic_algorithms(on)
        return tensor

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> Any:
        torch.use_deterministic_algorithms(not ctx.on)
        return gradient, None


def enable_deterministic_with_backward(tensor: torch.Tensor) -> Any:
    return _SwitchDeterminism.apply(tensor, True)


def disable_deterministic_with_backward(tensor: torch.Tensor) -> Any:
    return _SwitchDeterminism.apply(tensor, False)

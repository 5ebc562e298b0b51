"""Without values, weights that were offloaded take no host memory when they are pinned either."""

import functools
from typing import Any

import torch

_LEAST_BYTES = 1 << 16


def _is_large_and_zero(tensor: torch.Tensor) -> bool:
    """Reading pages that were never written costs no memory."""
    if not (type(tensor) is torch.Tensor and tensor.is_cpu and tensor.layout == torch.strided):
        return False
    if tensor.is_complex() or tensor.is_quantized or tensor.requires_grad or tensor.is_pinned():
        return False
    return tensor.is_contiguous() and tensor.nbytes >= _LEAST_BYTES and not tensor.view(-1).view(torch.uint8).max()


def install() -> None:
    original = torch.Tensor.pin_memory

    @functools.wraps(original)
    def pin_memory(tensor: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
        if not (args or kwargs) and _is_large_and_zero(tensor):  # as fresh pinned pages are
            return torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu", pin_memory=True)
        return original(tensor, *args, **kwargs)

    torch.Tensor.pin_memory = pin_memory  # type: ignore[assignment]

"""Without values, weights that were offloaded take no host memory when they are pinned either."""

import functools
from typing import Any

import torch

_LEAST_BYTES = 1 << 16


def install() -> None:
    original = torch.Tensor.pin_memory

    @functools.wraps(original)
    def pin_memory(tensor: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
        is_plain = type(tensor) is torch.Tensor and tensor.is_cpu and tensor.layout == torch.strided
        is_plain = is_plain and not (tensor.is_complex() or tensor.is_quantized)
        is_plain = (
            is_plain and tensor.is_contiguous() and not (args or kwargs or tensor.requires_grad or tensor.is_pinned())
        )
        # Reading pages that were never written costs no memory, and fresh pinned ones hold zeros.
        if is_plain and tensor.nbytes >= _LEAST_BYTES and not tensor.view(-1).view(torch.uint8).max():
            return torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu", pin_memory=True)
        return original(tensor, *args, **kwargs)

    torch.Tensor.pin_memory = pin_memory  # type: ignore[assignment]

"""Sizes, of tensors that may be traced."""

from typing import Any

from torch import Tensor


def size_of(size: Any) -> int:
    """A symbolic size counts as the value that it was traced with."""
    return size if isinstance(size, int) else int(size.node.hint or 1)


def shape_of(tensor: Tensor) -> list[int]:
    return [size_of(size) for size in tensor.shape]

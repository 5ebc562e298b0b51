"""Reads and writes of some rows of a large tensor, with their true footprints.

A paged cache is [blocks, block size, ...]. A slot is a row's number, counted through the blocks.
"""

from collections.abc import Sequence

from torch import Tensor

from foothill._ops.kernels import native
from foothill._ops.registry import has_values, require

_NZ_BYTES = 32
_PADDING = -1  # the slot that serving engines give to a token that is not real


def check(tensor: Tensor, coordinates: Sequence[Tensor], name: str) -> None:
    """Of indices along the leading dimensions."""
    for size, index in zip(tensor.shape, coordinates, strict=False):
        require(((index >= 0) & (index < size)).all(), "{} points outside a tensor of shape {}", name, tensor.shape)


def touch(tensor: Tensor, coordinates: Sequence[Tensor], name: str) -> None:
    """Checks the indices, and says that the operator uses nothing else of the tensor."""
    check(tensor, coordinates, name)
    offsets = sum(index * stride for index, stride in zip(coordinates, tensor.stride(), strict=False))
    native.touches_only(tensor[(0,) * len(coordinates)], offsets)


def put(target: Tensor, coordinates: Sequence[Tensor], values: Tensor, name: str) -> None:
    """Writes along the leading dimensions. Nothing is written if any index is out of range."""
    require(values.dtype == target.dtype, "cannot write {} into {}", values.dtype, target.dtype)
    if has_values(target) and target.numel() > 0:
        touch(target, coordinates, name)
        target.index_put_(tuple(coordinates), values)


def places(cache: Tensor, slots: Tensor) -> tuple[Tensor, Tensor]:
    return slots // cache.shape[1], slots % cache.shape[1]


def store(cache: Tensor, slots: Tensor, tokens: Tensor, name: str) -> None:
    require(
        tokens.numel() == slots.numel() * cache.shape[2:].numel(),
        "tokens of shape {}, with {} of shape {}, do not fit a cache of shape {}",
        tokens.shape,
        name,
        slots.shape,
        cache.shape,
    )
    if has_values(cache) and cache.numel() > 0:
        real = slots != _PADDING
        put(cache, places(cache, slots[real].long()), tokens.reshape(*slots.shape, *cache.shape[2:])[real], name)


def as_nz(cache: Tensor, width: int) -> Tensor:
    """The rows of a cache whose blocks are stored in strips of 32 bytes, whatever its shape says."""
    strip = _NZ_BYTES // cache.element_size()
    require(width % strip == 0, "an NZ cache of {} needs rows in multiples of {}, not {}", cache.dtype, strip, width)
    return cache.view(cache.shape[0], width // strip, cache.shape[1:].numel() // width, strip).transpose(1, 2)

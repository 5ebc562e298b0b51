"""The MX formats: blocks of small floats that share a power of two, which is stored as a byte."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from foothill._ops.registry import require
from foothill._ops.small_floats import E4M3, E5M2, FLOAT4, LARGEST, decode, encode

KINDS = (E4M3, E5M2, *FLOAT4)
BLOCK = 32
COARSE_BLOCK = 512  # with two levels, so many values also share an fp32 scale
_MANTISSA_BITS, _NAN = 23, 255


def _blocks(values: Tensor, dim: int, size: int) -> Tensor:
    """Splits a dimension, after padding it with zeros."""
    padding = [0, 0] * (values.dim() - 1 - dim) + [0, -values.shape[dim] % size]
    return torch.unflatten(functional.pad(values, padding), dim, ((values.shape[dim] + size - 1) // size, size))


def block_maxima(values: Tensor, dim: int, size: int) -> Tensor:
    dim %= values.dim()
    return _blocks(values.abs(), dim, size).amax(dim + 1)


def spread(scales: Tensor, dim: int, size: int, length: int) -> Tensor:
    """One for each element, from one for each block."""
    return scales.repeat_interleave(size, dim).narrow(dim, 0, length)


def paired(scales: Tensor, dim: int) -> Tensor:
    """The device's layout: a last dimension holds the scales of two neighbouring blocks."""
    dim %= scales.dim()
    return _blocks(scales, dim, 2).movedim(dim + 1, -1).contiguous()


def first_pair(group: int, start: int) -> int:
    """Where the scales of a group begin. Each group begins a new pair of blocks, so each has a spare place."""
    return start // (2 * BLOCK) + group


def exponents(maxima: Tensor, kind: str, scale_alg: int | None, largest: float | None = None) -> Tensor:
    """Algorithm 0 matches the exponents of a block's maximum and the kind's. The others round up, so nothing clips."""
    algorithms = (0, 2) if kind in FLOAT4 else (0, 1)
    require((scale_alg or 0) in algorithms, "scale_alg must be in {} for {}, but is {}", algorithms, kind, scale_alg)
    if scale_alg:
        wanted = maxima / (largest if scale_alg == 2 and largest else LARGEST[kind])
        codes = (wanted.view(torch.int32) + (2**_MANTISSA_BITS - 1) >> _MANTISSA_BITS) * (wanted > 2.0**-127)
    else:
        codes = (maxima.view(torch.int32) >> _MANTISSA_BITS) - int(math.log2(LARGEST[kind]))
    return torch.where(maxima.isfinite(), codes.clamp(min=0), _NAN).to(torch.uint8)


def powers(scales: Tensor) -> Tensor:
    return decode(scales, "float8_e8m0fnu")


def quantise(
    x: Tensor,
    kind: str,
    dim: int = -1,
    round_mode: str = "rint",
    scale_alg: int | None = 0,
    largest: float | None = None,
    size: int = BLOCK,
    least_maximum: float = 0,
) -> tuple[Tensor, Tensor]:
    """The values, and their paired scales."""
    values = x.float()
    codes = exponents(block_maxima(values, dim, size).clamp(min=least_maximum), kind, scale_alg, largest)
    return encode(values / spread(powers(codes), dim, size, x.shape[dim]), kind, round_mode), paired(codes, dim)


def factors(scales: Tensor, values: Tensor, dim: int, size: int = BLOCK) -> Tensor:
    """What to multiply the decoded values by. The scales may be paired or not."""
    given, dim = scales.shape, dim - values.dim() if dim >= 0 else dim
    scales = powers(scales)
    if scales.dim() > values.dim():
        scales = scales.movedim(-1, dim).flatten(dim - 1, dim)
    blocks, others = (values.shape[dim] + size - 1) // size, [each for each in range(-values.dim(), 0) if each != dim]
    require(
        scales.dim() == values.dim()
        and scales.shape[dim] in (blocks, blocks + blocks % 2)
        and all(scales.shape[each] == values.shape[each] for each in others),
        "scales of shape {} do not fit blocks of {} along dimension {} of {}",
        given,
        size,
        dim,
        values.shape,
    )
    return spread(scales, dim, size, values.shape[dim])

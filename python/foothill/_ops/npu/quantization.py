"""Packed integers and scales, and quantisation with scales that are given."""

import torch
from torch import Tensor

from foothill._ops import kernels, small_floats
from foothill._ops.kernels import INT4_PER_WORD
from foothill._ops.npu.namespace import operator
from foothill._ops.registry import dtype_of, needs_small_floats, require
from foothill._ops.small_floats import E2M1, FLOAT8, LARGEST, kind_of

# A packed parameter holds an fp32 scale in its low 32 bits, and a 9-bit offset from this bit on.
_OFFSET_SHIFT = 37
_DROPPED_BITS = 13  # of the scale's mantissa
_IS_SIGNED = 1 << 46
ROW_KINDS = ("int8", "int4", *FLOAT8)


def saturate(values: Tensor, dtype: torch.dtype) -> Tensor:
    if dtype.is_floating_point:
        return values.to(dtype)
    limits = torch.iinfo(dtype)
    return (values.double() if limits.bits > 8 else values).round().clamp(limits.min, limits.max).to(dtype)


def unpack_scale(scale: Tensor) -> tuple[Tensor, Tensor | None]:
    """The fp32 scale, and the offset that a packed one carries."""
    if scale.is_floating_point():
        return scale.float(), None
    require(
        scale.element_size() == 8,
        "a scale must be floating, or int64 from npu_trans_quant_param, but is {}",
        scale.dtype,
    )
    bits = scale.view(torch.int64)
    return bits.to(torch.int32).view(torch.float32), (bits << (64 - 9 - _OFFSET_SHIFT) >> (64 - 9)).float()


def unpack_int4(packed: Tensor, dim: int = -1) -> Tensor:
    """An int32 holds eight values, the first in its lowest bits. Other dtypes pass."""
    if packed.dtype != torch.int32:
        return packed
    shifts = torch.arange(28, -4, -4, dtype=torch.int32, device=packed.device)
    return (packed.transpose(dim, -1)[..., None] << shifts >> 28).flatten(-2).to(torch.int8).transpose(dim, -1)


def pack_int4(values: Tensor) -> Tensor:
    """Along the last dimension."""
    require(values.shape[-1] % INT4_PER_WORD == 0, "int4 needs rows in multiples of 8, but has shape {}", values.shape)
    shifts = torch.arange(0, 32, 4, dtype=torch.int32, device=values.device)
    return torch.sum((values.int() & 0xF).unflatten(-1, (-1, INT4_PER_WORD)) << shifts, -1, dtype=torch.int32)


def narrow(values: Tensor, kind: str, round_mode: str = "rint") -> Tensor:
    """Rounds fp32, saturates it, and packs it if the kind has four bits."""
    if kind in small_floats.SMALL_FLOATS:
        return small_floats.encode(values, kind, round_mode)
    require(round_mode == "rint", "integers need the round_mode 'rint', but it is {!r}", round_mode)
    if kind == "int4":
        return pack_int4(values.round().clamp(-8, 7))
    return saturate(values, getattr(torch, kind)).contiguous()


def divided(values: Tensor, scales: Tensor) -> Tensor:
    """Zeros have a scale of zero, and stay zeros."""
    return values / scales.masked_fill(scales == 0, 1)


def quantise_rows(x: Tensor, kind: str, largest: float = 0, round_mode: str = "rint") -> tuple[Tensor, Tensor]:
    """Each row's scale maps its maximum to `largest`, or else to the kind's."""
    if (kind, largest, round_mode) == ("int8", 0, "rint"):
        return kernels.quantize(x)
    scales = x.abs().amax(-1).float().contiguous() / (largest or LARGEST[kind])
    return narrow(divided(x.float(), scales[..., None]), kind, round_mode), scales


@operator("npu_trans_quant_param(Tensor scale, Tensor? offset=None, int? round_mode=0) -> Tensor")
def npu_trans_quant_param(scale: Tensor, offset: Tensor | None, round_mode: int | None) -> Tensor:
    """Packs a scale, cut or rounded to 10 bits of mantissa, and a 9-bit offset into an int64."""
    require(round_mode in (None, 0, 1), "round_mode must be 0 or 1, but is {}", round_mode)
    bits = scale.float().contiguous().view(torch.int32).long()
    if round_mode:  # to the nearest, and a tie to the even one
        bits = bits + (2 ** (_DROPPED_BITS - 1) - 1) + (bits >> _DROPPED_BITS & 1)
    packed: Tensor = bits & 2**32 - 2**_DROPPED_BITS | _IS_SIGNED
    return packed if offset is None else packed | (offset.round().clamp(-256, 255).long() & 0x1FF) << _OFFSET_SHIFT


@operator("npu_convert_weight_to_int4pack(Tensor weight, int inner_k_tiles=0) -> Tensor")
def npu_convert_weight_to_int4pack(weight: Tensor, inner_k_tiles: int) -> Tensor:
    """Packs eight int4 values into each int32, or on the 950 eight FP4 values into each float32."""
    if not weight.is_floating_point():
        return pack_int4(weight)
    needs_small_floats("npu_convert_weight_to_int4pack", E2M1)
    return small_floats.encode(weight.float(), E2M1).view(torch.float32)


@operator(
    "npu_quantize(Tensor self, Tensor scales, Tensor? zero_points, int dtype, int axis=1, bool div_mode=True) -> Tensor"
)
def npu_quantize(
    self: Tensor, scales: Tensor, zero_points: Tensor | None, dtype: int, axis: int, div_mode: bool
) -> Tensor:
    """Quantises to an integer or FP8 with given scales. Without `div_mode` the axis is -2 or else the last, and
    int32 stands for packed int4."""
    kind = kind_of("npu_quantize", dtype, torch.int8, ("uint8", "int32", *ROW_KINDS))
    if not div_mode:
        kind, axis = "int4" if kind == "int32" else kind, -2 if axis == -2 else -1

    def along_axis(vector: Tensor, name: str) -> Tensor:
        if vector.numel() == 1:
            return vector.float().reshape(())
        size = self.shape[axis]
        require(vector.numel() == size, "{} must have 1 or {} elements, but has shape {}", name, size, vector.shape)
        return vector.float().reshape(size, *[1] * (self.dim() - 1 - axis % self.dim()))

    factors = along_axis(scales, "scales")
    values = self.float() / factors if div_mode else self.float() * factors
    return narrow(values if zero_points is None else values + along_axis(zero_points, "zero_points"), kind)


@operator(
    "npu_anti_quant(Tensor x, Tensor scale, *, Tensor? offset=None, int? dst_dtype=None, int? src_dtype=None) -> Tensor"
)
def npu_anti_quant(
    x: Tensor, scale: Tensor, *, offset: Tensor | None, dst_dtype: int | None, src_dtype: int | None
) -> Tensor:
    """(x + offset) * scale, from int8, packed int4 or FP8."""
    kind = kind_of("npu_anti_quant", src_dtype, x.dtype, ("int32", *ROW_KINDS))
    values = small_floats.decode(x, "int4" if kind == "int32" else kind)
    values = (values if offset is None else values + offset) * scale
    return values.to(dtype_of(dst_dtype, torch.float16, kernels.FLOATS, "dst_dtype"))

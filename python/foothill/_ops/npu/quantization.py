import torch
from torch import Tensor

from foothill._ops import kernels
from foothill._ops.npu.namespace import operator
from foothill._ops.registry import dtype_of, has_values, require, unbuilt

_PLAIN = {torch.qint8: torch.int8, torch.quint8: torch.uint8, torch.qint32: torch.int32}
# A packed parameter holds an fp32 scale in its low 32 bits, and a 9-bit offset from this bit on.
_OFFSET_SHIFT = 37
INT4_PER_WORD = 8
_INT4_MAX = 7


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
    shifts = torch.arange(0, 32, 4, dtype=torch.int32, device=values.device)
    return torch.sum((values.int() & 0xF).unflatten(-1, (-1, INT4_PER_WORD)) << shifts, -1, dtype=torch.int32)


def _quantize_int4(x: Tensor) -> tuple[Tensor, Tensor]:
    require(x.shape[-1] % INT4_PER_WORD == 0, "int4 needs rows in multiples of 8, but the shape is {}", x.shape)
    wide = x.float().contiguous()
    scales = wide.abs().amax(-1) / _INT4_MAX
    return pack_int4((wide / scales[..., None]).nan_to_num(0).round()), scales


@operator("npu_trans_quant_param(Tensor scale, Tensor? offset=None, int? round_mode=0) -> Tensor")
def npu_trans_quant_param(scale: Tensor, offset: Tensor | None, round_mode: int | None) -> Tensor:
    unbuilt(round_mode=round_mode)
    packed = scale.float().contiguous().view(torch.int32).long() & 0xFFFFFFFF
    return packed if offset is None else packed | (offset.round().clamp(-256, 255).long() & 0x1FF) << _OFFSET_SHIFT


@operator(
    "npu_dynamic_quant(Tensor input, *, Tensor? smooth_scales=None, Tensor? group_index=None, int? dst_type=None, "
    "str quant_mode='pertoken') -> (Tensor, Tensor)"
)
def npu_dynamic_quant(
    input: Tensor,
    *,
    smooth_scales: Tensor | None,
    group_index: Tensor | None,
    dst_type: int | None,
) -> tuple[Tensor, Tensor]:
    is_int4 = dtype_of(dst_type, torch.int8, [torch.int8, torch.quint4x2], "dst_type") != torch.int8
    quantize = _quantize_int4 if is_int4 else kernels.quantize
    require(input.dim() >= 1 and (smooth_scales is not None or group_index is None), "group_index needs smooth_scales")
    if smooth_scales is None or not has_values(input):
        return quantize(input)
    wanted = (input.shape[-1],) if group_index is None else (group_index.numel(), input.shape[-1])
    require(
        smooth_scales.shape == wanted, "smooth_scales must have shape {}, but has {}", list(wanted), smooth_scales.shape
    )
    if group_index is not None:
        rows, counts = input.shape[:-1].numel(), group_index.diff(prepend=group_index.new_zeros(1))
        require(
            (counts >= 0).all() and counts.sum() == rows,
            "group_index must rise to the {} rows, but is {}",
            rows,
            group_index,
        )
        smooth_scales = smooth_scales.repeat_interleave(counts, 0).view(input.shape)
    return quantize(input.float() * smooth_scales)


@operator(
    "npu_quantize(Tensor self, Tensor scales, Tensor? zero_points, int dtype, int axis=1, bool div_mode=True) -> Tensor"
)
def npu_quantize(
    self: Tensor, scales: Tensor, zero_points: Tensor | None, dtype: int, axis: int, div_mode: bool
) -> Tensor:
    kind = dtype_of(dtype, torch.int8, [*_PLAIN, *_PLAIN.values()], "dtype")

    def along_axis(vector: Tensor, name: str) -> Tensor:
        if vector.numel() == 1:
            return vector.float().reshape(())
        size = self.shape[axis]
        require(vector.numel() == size, "{} must have 1 or {} elements, but has shape {}", name, size, vector.shape)
        return vector.float().reshape(size, *[1] * (self.dim() - 1 - axis % self.dim()))

    factors = along_axis(scales, "scales")
    values = self.float().contiguous() / factors if div_mode else self.float().contiguous() * factors
    return saturate(
        values if zero_points is None else values + along_axis(zero_points, "zero_points"), _PLAIN.get(kind, kind)
    )

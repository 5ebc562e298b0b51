"""Quantised and transposing matmuls."""

from collections.abc import Sequence

import torch
from torch import Tensor

from foothill._ops import kernels
from foothill._ops.npu.namespace import operator
from foothill._ops.npu.quantization import saturate, unpack_int4, unpack_scale
from foothill._ops.registry import dtype_of, require, unbuilt

QUANTISED_OUTPUTS = (torch.int8, torch.float16, torch.bfloat16, torch.int32)


def sized(vector: Tensor, name: str, *sizes: int) -> Tensor:
    require(
        vector.dim() >= 1 and vector.shape[-1] in sizes,
        "{} must have {} elements, but has shape {}",
        name,
        sizes[0],
        vector.shape,
    )
    return vector


def _unpacked_weight(weight: Tensor, depth: int) -> Tensor:
    """int4 is packed along the columns, or along the depth in a transposed weight."""
    return unpack_int4(weight, -1 if weight.dim() < 2 or weight.shape[-2] == depth else -2)


def integer_product(
    x: Tensor,
    weight: Tensor,
    dtype: torch.dtype,
    scale: Tensor | None,
    offset: Tensor | None,
    per_token: Tensor | None,
    bias: Tensor | None,
) -> Tensor:
    x = unpack_int4(x)
    weight = _unpacked_weight(weight, x.shape[-1])
    require(
        x.dtype == weight.dtype == torch.int8,
        "both sides must be int8, or int4 packed in int32, but are {} and {}",
        x.dtype,
        weight.dtype,
    )
    sums = kernels.matmul(x, weight, None, torch.int32)
    rows, columns = sums.shape[-2:]
    if bias is not None and not sized(bias, "bias", columns).is_floating_point():
        sums, bias = sums.add_(bias), None
    if dtype == torch.int32 or scale is None:
        require(dtype == torch.int32, "an output of {} needs a scale", dtype)
        return sums
    factors, packed_offset = unpack_scale(sized(scale, "scale", columns, 1))
    values = sums * factors
    if per_token is not None:
        require(per_token.dim() == 1, "the per-token scale must be 1-D, but has shape {}", per_token.shape)
        values *= sized(per_token, "the per-token scale", rows, sums.shape[:-1].numel()).view(
            *(sums.shape[:-1] if per_token.numel() != rows else [rows]), 1
        )
    for addend in (bias, offset, packed_offset):
        if addend is not None:
            values += sized(addend, "offset", columns, 1)
    return saturate(values, dtype)


def is_w4a8(x: Tensor, weight: Tensor) -> bool:
    return x.dtype == torch.int8 and weight.dtype == torch.int32


def w4a8_product(
    x: Tensor, weight: Tensor, dtype: torch.dtype, scale: Tensor | None, shift: Tensor | None, per_token: Tensor | None
) -> Tensor:
    """The kernel splits x into nibbles, and so multiplies x - 8. Callers cancel that with `shift`."""
    require(dtype in (torch.float16, torch.bfloat16), "int8 by int4 gives float16 or bfloat16, but not {}", dtype)
    require(scale is not None and scale.element_size() == 8, "int8 by int4 needs an int64 scale, with fp32 bits in it")
    assert scale is not None
    factors, depth = torch.atleast_2d(unpack_scale(scale)[0]), x.shape[-1]
    require(depth % factors.shape[0] == 0, "{} groups of scales do not divide a depth of {}", factors.shape[0], depth)
    matrix = dequantised(weight, depth, factors, None, depth // factors.shape[0])
    values = kernels.matmul(x.float() - 8, matrix, None, torch.float32)
    if shift is not None:
        require(shift.dtype == torch.float32, "with int4 weights the bias is float32, but it is {}", shift.dtype)
        values += sized(shift, "the bias", values.shape[-1])
    if per_token is not None:
        values *= sized(per_token.flatten(), "the per-token scale", x.shape[:-1].numel()).view(*x.shape[:-1], 1)
    return values.to(dtype)


def dequantised(weight: Tensor, depth: int, scale: Tensor, offset: Tensor | None, group_size: int = 0) -> Tensor:
    weight = _unpacked_weight(weight, depth)

    def spread(values: Tensor, name: str) -> Tensor:
        sized(values, name, weight.shape[-1], 1)
        if not group_size:
            require(values.numel() == values.shape[-1], "{} of shape {} needs a group size", name, values.shape)
            return values
        groups = -(-depth // group_size)
        require(
            values.dim() == 2 and values.shape[0] == groups,
            "{} must have {} rows, but has shape {}",
            name,
            groups,
            values.shape,
        )
        return values.repeat_interleave(group_size, 0)[:depth]

    values = weight.to(torch.float32, copy=True)
    if offset is not None:
        values += spread(offset, "antiquant_offset")
    return values.mul_(spread(scale, "antiquant_scale"))


@operator(
    "npu_quant_matmul(Tensor x1, Tensor x2, Tensor scale, *, Tensor? offset=None, Tensor? pertoken_scale=None, "
    "Tensor? bias=None, int? output_dtype=None, int[]? group_sizes=None, int? x1_dtype=None, int? x2_dtype=None, "
    "int? pertoken_scale_dtype=None, int? scale_dtype=None, Tensor? y_scale=None) -> Tensor"
)
def npu_quant_matmul(
    x1: Tensor,
    x2: Tensor,
    scale: Tensor,
    *,
    offset: Tensor | None,
    pertoken_scale: Tensor | None,
    bias: Tensor | None,
    output_dtype: int | None,
    group_sizes: Sequence[int] | None,
) -> Tensor:
    dtype = dtype_of(output_dtype, torch.int8, QUANTISED_OUTPUTS, "output_dtype")
    if not is_w4a8(x1, x2):
        unbuilt(group_sizes=group_sizes is not None)
        return integer_product(x1, x2, dtype, scale, offset, pertoken_scale, bias)
    unbuilt(bias=bias is not None)
    require(scale.dim() == 2, "int8 by int4 needs a scale of [groups, columns], but it has shape {}", scale.shape)
    size = x1.shape[-1] // scale.shape[0]
    fits = group_sizes is None or (len(group_sizes) == 3 and max(group_sizes[:2]) <= 1 and group_sizes[2] in (0, size))
    require(fits, "group_sizes must be [0, 0, {}] for this scale, but is {}", size, group_sizes)
    kernels.overwrites(x1)
    return w4a8_product(x1, x2, dtype, scale, offset, pertoken_scale)


@operator(
    "npu_weight_quant_batchmatmul(Tensor x, Tensor weight, Tensor antiquant_scale, Tensor? antiquant_offset=None, "
    "Tensor? quant_scale=None, Tensor? quant_offset=None, Tensor? bias=None, int antiquant_group_size=0, "
    "int inner_precise=0) -> Tensor"
)
def npu_weight_quant_batchmatmul(
    x: Tensor,
    weight: Tensor,
    antiquant_scale: Tensor,
    antiquant_offset: Tensor | None,
    quant_scale: Tensor | None,
    quant_offset: Tensor | None,
    bias: Tensor | None,
    antiquant_group_size: int,
    inner_precise: int,
) -> Tensor:
    require(antiquant_group_size >= 0, "antiquant_group_size must not be negative")
    matrix = dequantised(weight, x.shape[-1], antiquant_scale, antiquant_offset, antiquant_group_size)
    if quant_scale is None:
        require(quant_offset is None, "quant_offset needs quant_scale")
        return kernels.matmul(x, matrix, bias, x.dtype)
    factors, packed_offset = unpack_scale(quant_scale)
    values = kernels.matmul(x, matrix, bias, torch.float32) * factors
    offset = packed_offset if quant_offset is None else quant_offset
    return saturate(values if offset is None else values + offset, torch.int8)


@operator(
    "npu_transpose_batchmatmul(Tensor input, Tensor weight, *, Tensor? bias=None, "
    "Tensor? scale=None, SymInt[]? perm_x1=None, SymInt[]? perm_x2=None, SymInt[]? perm_y=None, "
    "int? batch_split_factor=1) -> Tensor"
)
def npu_transpose_batchmatmul(
    input: Tensor,
    weight: Tensor,
    *,
    bias: Tensor | None,
    scale: Tensor | None,
    perm_x1: Sequence[int] | None,
    perm_x2: Sequence[int] | None,
    perm_y: Sequence[int] | None,
    batch_split_factor: int | None,
) -> Tensor:
    unbuilt(scale=scale is not None, batch_split_factor=batch_split_factor not in (None, 1))
    left, right = input.permute(tuple(perm_x1 or (0, 1, 2))), weight.permute(tuple(perm_x2 or (0, 1, 2)))
    require(
        left.shape[0] == right.shape[0] and left.dtype == right.dtype,
        "{} and {} differ in batch or dtype",
        left.shape,
        right.shape,
    )
    return kernels.matmul(left, right, bias, input.dtype).permute(tuple(perm_y or (0, 1, 2))).contiguous()

"""Making blocks, and moving their elements."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import triton.language as tl

from foothill._triton.language import tensors
from foothill._triton.language.builder import current
from foothill._triton.language.table import axis_of, builtin, constant_integer, integers
from foothill._triton.language.tensors import Operand, Tensor, made, reshaped, stretched, tensor


def _grid_axis(op: str, axis: int) -> Tensor:
    if constant_integer(axis, "the axis") not in (0, 1, 2):
        raise ValueError(f"{op} axis must be 0, 1, or 2 but got {axis}")
    return made(op, [], tl.int32, (), axis=axis)


@builtin()
def program_id(axis: int) -> Tensor:
    return _grid_axis("program_id", axis)


@builtin()
def num_programs(axis: int) -> Tensor:
    return _grid_axis("num_programs", axis)


@builtin()
def arange(start: int, end: int) -> Tensor:
    integers((start, end), "each of arange's arguments")
    if not 0 <= start < end < 2**31:
        raise ValueError(f"arange needs 0 <= start < end < 2**31, but has {start} and {end}")
    return made("arange", [], tl.int32, [end - start], integer=start)


@builtin()
def to_tensor(x: Operand) -> Tensor:
    return tensor(x)


@builtin()
def full(shape: Sequence[int], value: Operand, dtype: Any) -> Tensor:
    return stretched(reshaped(tensor(value, dtype), ()), integers(shape, "each size"))


@builtin()
def zeros(shape: Sequence[int], dtype: Any) -> Tensor:
    return full(shape, 0, dtype)


@builtin()
def zeros_like(input: Tensor) -> Tensor:
    return zeros(input.shape, input.dtype)


@builtin("to")
def cast(
    input: Operand,
    dtype: Any,
    fp_downcast_rounding: str | None = None,
    bitcast: bool = False,
    overflow_mode: str | None = None,
) -> Tensor:
    value, dtype = tensor(input), dtype.scalar
    if overflow_mode not in (None, "trunc", "saturate") or fp_downcast_rounding not in (None, "rtne", "rtz"):
        raise ValueError(f"unknown mode of a cast: {overflow_mode or fp_downcast_rounding!r}")
    value = dataclasses.replace(value, is_loaded_flag=False)
    if not bitcast or value.dtype.is_ptr() or dtype.is_ptr() or value.dtype == dtype:
        is_clamped = overflow_mode == "saturate" if dtype.is_int() else fp_downcast_rounding == "rtz"
        return tensors.cast(value, dtype, is_clamped)
    if tensors.bytes_of(value.dtype) != tensors.bytes_of(dtype):
        raise ValueError(f"cannot bitcast {value.dtype} to {dtype}, which has another size")
    return made("bitcast", [value], dtype, value.shape)


@builtin()
def broadcast(input: Operand, other: Operand) -> tuple[Tensor, ...]:
    return tuple(tensors.broadcast(tensor(input), tensor(other)))


@builtin()
def broadcast_to(input: Operand, *sizes: Any, shape: Sequence[int] = ()) -> Tensor:
    return stretched(tensor(input), integers(sizes or shape, "each size"))


@builtin("view")
def reshape(input: Tensor, *sizes: Any, shape: Sequence[int] = (), can_reorder: bool = False) -> Tensor:
    return reshaped(input, integers(sizes or shape, "each size"))


@builtin()
def ravel(x: Tensor, can_reorder: bool = False) -> Tensor:
    return reshaped(x, [x.numel])


@builtin()
def item(input: Tensor) -> Tensor:
    return reshaped(input, ())


@builtin("unsqueeze")
def expand_dims(input: Operand, axis: int | Sequence[int]) -> Tensor:
    value, given = tensor(input), integers(axis, "an axis")
    axes = {axis_of(each, len(value.shape) + len(given)) for each in given}
    if len(axes) < len(given):
        raise ValueError(f"expand_dims is given an axis twice: {given}")
    sizes = iter(value.shape)
    return reshaped(value, [1 if at in axes else next(sizes) for at in range(len(value.shape) + len(axes))])


def subscript(value: Tensor, index: Any) -> Tensor:
    parts = index if isinstance(index, tuple) else (index,)
    if any(part is not None and (isinstance(part, Tensor) or part != slice(None)) for part in parts):
        raise ValueError("unsupported tensor index: a block takes only None and `:`; use extract_slice or get_element")
    shape = list(value.shape)
    for at, part in enumerate(parts):
        if part is None:
            shape.insert(at, 1)
    return reshaped(value, shape)


@builtin()
def permute(input: Tensor, *order: Any, dims: Sequence[int] = ()) -> Tensor:
    axes = integers(order or dims, "an axis")
    if sorted(axes) != list(range(len(input.shape))):
        raise ValueError(f"{list(axes)} is no order of the axes of {input}")
    return made("permute", [input], input.dtype, [input.shape[axis] for axis in axes], numbers=list(axes))


@builtin()
def trans(input: Tensor, *order: Any, dims: Sequence[int] = ()) -> Tensor:
    rank = len(input.shape)
    return permute(input, *(order or dims or (*range(rank - 2), rank - 1, rank - 2)))


@builtin()
def flip(x: Tensor, dim: int | None = -1) -> Tensor:
    return made("flip", [x], x.dtype, x.shape, axis=axis_of(-1 if dim is None else dim, len(x.shape)))


def _window(ful: Tensor, offsets: Sequence[Operand], sizes: Sequence[int], strides: Sequence[int]) -> list[Tensor]:
    if not ful.shape or not len(ful.shape) == len(offsets) == len(sizes) == len(strides):
        raise ValueError(f"a slice of {ful} needs an offset, a size and a stride for each axis")
    for length, size, stride in zip(
        ful.shape, integers(sizes, "each size"), integers(strides, "each stride"), strict=True
    ):
        if size < 1 or stride < 0 or (size - 1) * stride >= length:
            raise ValueError(f"{ful} has no slice of sizes {list(sizes)} and strides {list(strides)}")
    return [reshaped(tensor(offset, tl.int64), ()) for offset in offsets]


@builtin()
def extract_slice(ful: Tensor, offsets: Sequence[Operand], sizes: Sequence[int], strides: Sequence[int]) -> Tensor:
    return made("slice", [ful, *_window(ful, offsets, sizes, strides)], ful.dtype, sizes, numbers=list(strides))


@builtin()
def insert_slice(
    ful: Tensor, sub: Tensor, offsets: Sequence[Operand], sizes: Sequence[int], strides: Sequence[int]
) -> Tensor:
    if sub.shape != tuple(sizes) or sub.dtype != ful.dtype:
        raise ValueError(f"cannot insert {sub} as a slice of sizes {list(sizes)} into {ful}")
    return made(
        "insert", [ful, sub, *_window(ful, offsets, sizes, strides)], ful.dtype, ful.shape, numbers=list(strides)
    )


@builtin()
def get_element(src: Tensor, indice: Sequence[Operand]) -> Tensor:
    ones = [1] * len(src.shape)
    return reshaped(extract_slice(src, indice, ones, ones), ())


@builtin()
def cat(input: Tensor, other: Tensor, can_reorder: bool = False, dim: int = 0) -> Tensor:
    rank = len(input.shape)
    axis = axis_of(dim, rank)
    shape = [size + (other.shape[at] if at == axis else 0) for at, size in enumerate(input.shape)]
    first = insert_slice(zeros(shape, input.dtype), input, [0] * rank, input.shape, [1] * rank)
    return insert_slice(
        first, other, [size * (at == axis) for at, size in enumerate(input.shape)], other.shape, [1] * rank
    )


@builtin()
def join(a: Operand, b: Operand) -> Tensor:
    first, second = (expand_dims(each, -1) for each in broadcast(a, b))
    return cat(first, second, dim=-1)


@builtin()
def interleave(a: Operand, b: Operand) -> Tensor:
    pairs = join(a, b)
    return reshaped(pairs, [*pairs.shape[:-2], 2 * pairs.shape[-2]]) if len(pairs.shape) > 1 else pairs


@builtin()
def split(a: Tensor) -> tuple[Tensor, ...]:
    if a.shape[-1:] != (2,):
        raise ValueError(f"split needs a last axis of size 2, but has {a}")
    outer = a.shape[:-1]
    halves = (extract_slice(a, [0] * len(outer) + [half], [*outer, 1], [1] * len(a.shape)) for half in (0, 1))
    return tuple(reshaped(half, outer) for half in halves)


@builtin()
def gather(src: Tensor, index: Tensor, axis: int) -> Tensor:
    axis = axis_of(axis, len(src.shape))
    if (
        not index.dtype.is_int()
        or len(index.shape) != len(src.shape)
        or any(at != axis and size != src.shape[at] for at, size in enumerate(index.shape))
    ):
        raise ValueError(f"cannot gather from {src} by {index} along axis {axis}")
    if not src.dtype.is_floating() and not src.dtype.is_int8():
        current().doubts[current().place] = (
            f"Triton-Ascend 3.2.0 gathers from floats and int8, and not from {src.dtype}"
        )
    return made(
        "gather", [src, tensor(index, tl.int32 if index.dtype.is_bool() else None)], src.dtype, index.shape, axis=axis
    )


@builtin()
def sort(x: Tensor, dim: int | None = -1, descending: bool = False) -> Tensor:
    if dim is not None and axis_of(dim, len(x.shape)) != len(x.shape) - 1:
        raise ValueError(f"sort goes only along the last axis, not along axis {dim} of {x}")
    if x.dtype.is_fp8():
        return tensor(sort(tensor(x, tl.float32), dim, descending), x.dtype)
    tensors.vet(x.dtype)
    return made("sort", [x], x.dtype, x.shape, is_reversed=bool(descending))


@builtin()
def topk(x: Tensor, k: int, dim: int | None = None, descending: bool = True) -> Tensor:
    return extract_slice(sort(x, dim, descending), [0] * len(x.shape), [*x.shape[:-1], k], [1] * len(x.shape))


@builtin()
def histogram(input: Tensor, num_bins: int, mask: Tensor | None = None) -> Tensor:
    if len(input.shape) != 1 or not input.dtype.is_int() or constant_integer(num_bins, "num_bins") < 1:
        raise ValueError(
            f"histogram takes integers along one axis, and at least one bin; it has {input} and {num_bins}"
        )
    values = tensor(input, tl.int32 if input.dtype.is_bool() else None)
    return made(
        "histogram",
        [values if mask is None else tensors.where(mask, tensor(values, tl.int64), -1)],
        tl.int32,
        [num_bins],
    )

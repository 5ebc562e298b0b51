"""Operators that are made of others."""

import math
from collections.abc import Sequence

from foothill._tile.errors import mistake
from pypto._ops import elementwise, movement, reductions
from pypto._ops.arguments import COMPOSITE, axis_of, convert, dtype_of, emit, known, reshaped, step, tensor, window
from pypto._tensor import Tensor
from pypto._types import DT_FP32, DT_INT8, DT_INT32, DT_UINT8, CastMode, DataType

__all__ = [
    "deinterleave",
    "dequantize",
    "gathermask",
    "interleave",
    "mrgsort",
    "quantize",
    "rms_norm",
    "sigmoid",
    "softmax",
    "sort32",
    "var",
]


_SORTED_RUN = 32
_MERGED_RUNS = 4


def _wide(op: str, value: object) -> Tensor:
    return convert(tensor(op, value), DT_FP32)


def sigmoid(input: Tensor) -> Tensor:
    return convert(step("reciprocal", elementwise.exp(step("neg", _wide("sigmoid", input))) + 1.0), input.dtype)


def softmax(input: Tensor, dim: int) -> Tensor:
    wide = _wide("softmax", input)
    powers = elementwise.exp(wide - reductions.amax(wide, dim, True))
    return convert(powers / reductions.sum(powers, dim, True), input.dtype)


def rms_norm(input: Tensor, gamma: Tensor | None = None, epsilon: float = 1e-6) -> Tensor:
    wide = _wide("rms_norm", input)
    result = wide * elementwise.rsqrt(reductions.sum(wide * wide, -1, True) / wide.shape[-1] + epsilon)
    return convert(result if gamma is None else step("mul", result, _wide("rms_norm", gamma)), input.dtype)


def var(input: Tensor, dim: int | Sequence[int] | None = None, correction: float = 1, keepdim: bool = False) -> Tensor:
    wide = _wide("var", input)
    dims = [dim] if isinstance(dim, int) else dim or range(wide.dim)
    axes = sorted({axis_of("var", wide, each) for each in dims}, reverse=True)
    count = math.prod(known("var", "a reduced size", wide.shape[axis]) for axis in axes)

    def total(value: Tensor) -> Tensor:
        for axis in axes:
            value = reductions.sum(value, axis, True)
        return value

    centred = wide - total(wide) / count
    result = convert(total(centred * centred) / max(0, count - correction), input.dtype)
    for axis in axes:
        result = reductions.without_axis(result, axis, keepdim)
    return result


def _per_line(op: str, input: Tensor, factors: Tensor, axis: int) -> Tensor:
    """One factor for each line along the axis."""
    wide = _wide(op, factors)
    return wide if wide.dim == input.dim else movement.unsqueeze(wide, axis_of(op, input, axis) - input.dim)


def quantize(input: Tensor, scale: Tensor, otype: DataType, axis: int, zero_points: Tensor | None = None) -> Tensor:
    if otype not in (DT_INT8, DT_UINT8):
        raise mistake(TypeError, f"[quantize] gives DT_INT8 or DT_UINT8, not {otype}")
    scaled = _wide("quantize", input) * _per_line("quantize", input, scale, axis)
    if zero_points is not None:
        scaled += _per_line("quantize", input, zero_points, axis)
    return convert(scaled, otype, CastMode.CAST_RINT, saturate=True)


def dequantize(input: Tensor, scale: Tensor, otype: DataType, axis: int, zero_points: Tensor | None = None) -> Tensor:
    wide = _wide("dequantize", input)
    if zero_points is not None:
        wide -= _per_line("dequantize", input, zero_points, axis)
    return convert(wide * _per_line("dequantize", input, scale, axis), dtype_of("dequantize", otype))


def _split_rows(op: str, input: Tensor, *inner: int) -> Tensor:
    """[..., n] as [..., n / product, *inner]."""
    *outer, width = tensor(op, input).shape
    if known(op, "the last size", width) % math.prod(inner):
        raise mistake(ValueError, f"[{op}] the last size of {input.describe()} is no multiple of {math.prod(inner)}")
    return reshaped(input, [*outer, width // math.prod(inner), *inner])


def every(op: str, input: Tensor, stride: int, first: int) -> Tensor:
    """input[..., first::stride]"""
    groups = _split_rows(op, input, stride)
    return reshaped(window(groups, [*groups.shape[:-1], 1], [0] * input.dim + [first]), groups.shape[:-1])


def _zipped(a: Tensor, b: Tensor) -> Tensor:
    pairs = emit(
        "concat", [reshaped(side, [*side.shape, 1]) for side in (a, b)], options={"axis": a.dim}, author=COMPOSITE
    )
    return reshaped(pairs, [*a.shape[:-1], 2 * a.shape[-1]])


def gathermask(input: Tensor, pattern_mode: int) -> Tensor:
    """1 and 2 take every second element, 3 to 6 every fourth, and 7 all."""
    if pattern_mode not in range(1, 8):
        raise mistake(ValueError, f"[gathermask] pattern_mode must be 1 to 7, but is {pattern_mode!r}")
    stride, first = (2, pattern_mode - 1) if pattern_mode < 3 else (4, pattern_mode - 3) if pattern_mode < 7 else (1, 0)
    return every("gathermask", input, stride, first)


def interleave(input: Tensor, other: Tensor) -> tuple[Tensor, Tensor]:
    """The two halves of a row that takes from each in turn."""
    both = _zipped(tensor("interleave", input), tensor("interleave", other))
    first, second = (window(both, input.shape, [0] * (input.dim - 1) + [at]) for at in (0, input.shape[-1]))
    return first, second


def deinterleave(input: Tensor, other: Tensor | None = None) -> tuple[Tensor, Tensor]:
    last = axis_of("deinterleave", input, -1)
    both = input if other is None else emit("concat", [input, other], options={"axis": last}, author=COMPOSITE)
    return every("deinterleave", both, 2, 0), every("deinterleave", both, 2, 1)


def _sort_runs(op: str, values: Tensor, indices: Tensor, run: int) -> Tensor:
    """Pairs of a value and the bits of its index, descending within each run."""
    runs = _split_rows(op, values, run)
    ordered, order = reductions.ranked("argsort", runs, values.dim, run, True, COMPOSITE)
    moved = emit("gather", [_split_rows(op, indices, run), order], options={"axis": values.dim}, author=COMPOSITE)
    return _zipped(reshaped(ordered, values.shape), reshaped(moved, values.shape))


def sort32(input: Tensor, index: int | None = None) -> Tensor:
    """`index` is that of the first element."""
    wide = _wide("sort32", input)
    first = index or 0
    positions = reshaped(movement.arange(first, first + wide.shape[-1]), [1] * (wide.dim - 1) + wide.shape[-1:])
    indices = emit("expand", [convert(positions, DT_INT32)], shape=wide.shape, author=COMPOSITE)
    return _sort_runs("sort32", wide, emit("view_dtype", [indices], item=DT_FP32.name, author=COMPOSITE), _SORTED_RUN)


def mrgsort(input: Tensor, mergesize: int) -> Tensor:
    """Merges each four sorted runs of `mergesize` pairs."""
    values, indices = deinterleave(input)
    run = min(_MERGED_RUNS * max(1, known("mrgsort", "mergesize", mergesize)), values.shape[-1])
    return _sort_runs("mrgsort", values, indices, run)

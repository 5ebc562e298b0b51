"""Operators that reorder the elements of each row."""

import math

from foothill._tile.errors import mistake
from pypto._ops import reductions
from pypto._ops.arguments import (
    COMPOSITE,
    axis_of,
    constant,
    convert,
    emit,
    formerly,
    known,
    reshaped,
    tensor,
    window,
)
from pypto._tensor import Tensor
from pypto._types import DT_FP32, DT_INT32

__all__ = ["deinterleave", "gathermask", "interleave", "mrgsort", "sort32"]


_SORTED_RUN = 32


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


@formerly(self="input")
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


def _sorted_pairs(values: Tensor, indices: Tensor) -> Tensor:
    """Each row in descending order, as pairs of a value and the bits of its index."""
    axis = values.dim - 1
    ordered, order = reductions.ranked("argsort", values, axis, values.static[axis], True, COMPOSITE)
    return _zipped(ordered, emit("gather", [indices, order], options={"axis": axis}, author=COMPOSITE))


def sort32(input: Tensor, index: int | None = None) -> Tensor:
    """Sorts each run of 32. `index` is that of the first element."""
    wide, first = convert(tensor("sort32", input), DT_FP32), index or 0
    *outer, width = wide.shape
    whole = [*outer, width + -known("sort32", "the last size", width) % _SORTED_RUN]
    # The sort is stable, so what fills the last run stays at its end.
    lowest = constant("sort32", -math.inf, DT_FP32)
    values = emit("pad", [wide, lowest], options={"before": [0] * wide.dim}, shape=whole, author=COMPOSITE)
    bounds = [constant("sort32", each, DT_INT32) for each in (first, 1)]
    positions = emit("arange", bounds, item=DT_INT32.name, shape=whole[-1:], author=COMPOSITE)
    rows = emit("expand", [reshaped(positions, [1] * len(outer) + whole[-1:])], shape=whole, author=COMPOSITE)
    indices = emit("view_dtype", [rows], item=DT_FP32.name, author=COMPOSITE)
    pairs = _sorted_pairs(*(_split_rows("sort32", each, _SORTED_RUN) for each in (values, indices)))
    *valid, count = wide.valid_shape
    return window(reshaped(pairs, [*outer, 2 * whole[-1]]), [*outer, 2 * width], [0] * wide.dim, [*valid, 2 * count])


def mrgsort(input: Tensor, mergesize: int) -> Tensor:
    """Merges the sorted runs of `mergesize` pairs into one."""
    if known("mrgsort", "mergesize", mergesize) < 1:
        raise mistake(ValueError, f"[mrgsort] mergesize must be at least 1, but is {mergesize}")
    return _sorted_pairs(*deinterleave(input))

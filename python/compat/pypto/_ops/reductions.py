"""Operators along one axis."""

from typing import cast

from foothill._tile.builder import DYNAMIC, Author, current
from foothill._tile.errors import mistake
from pypto._ops.arguments import axis_combining, axis_of, convert, emit, formerly, known, reshaped
from pypto._tensor import Tensor
from pypto._types import DT_INT16, DT_INT32, DT_INT64, TopKAlgo

__all__ = ["amax", "amin", "argmax", "argmin", "argsort", "cumprod", "cumsum", "prod", "sum", "topk"]


def without_axis(kept: Tensor, axis: int, keepdim: bool) -> Tensor:
    return kept if keepdim or kept.dim == 1 else reshaped(kept, [*kept.shape[:axis], *kept.shape[axis + 1 :]])


def _reduce(op: str, input: Tensor, dim: int, keepdim: bool) -> Tensor:
    axis = axis_of(op, input, dim)
    return without_axis(emit(op, [input], options={"axis": axis, **axis_combining()}), axis, keepdim)


def sum(input: Tensor, dim: int, keepdim: bool = False) -> Tensor:
    return _reduce("sum", input, dim, keepdim)


@formerly(self="input")
def prod(input: Tensor, dim: int, keepdim: bool = False) -> Tensor:
    return _reduce("prod", input, dim, keepdim)


def amax(input: Tensor, dim: int, keepdim: bool = False) -> Tensor:
    return _reduce("amax", input, dim, keepdim)


def amin(input: Tensor, dim: int, keepdim: bool = False) -> Tensor:
    return _reduce("amin", input, dim, keepdim)


def cumsum(input: Tensor, dim: int) -> Tensor:
    axis = axis_of("cumsum", input, dim)
    if input.dtype in (DT_INT16, DT_INT32):
        return convert(emit("cumsum", [convert(input, DT_INT32)], options={"axis": axis}), DT_INT64)
    return emit("cumsum", [input], options={"axis": axis})


def cumprod(input: Tensor, dim: int) -> Tensor:
    return emit("cumprod", [input], options={"axis": axis_of("cumprod", input, dim)})


def ranked(
    op: str, input: Tensor, axis: int, count: int, descending: bool, author: Author = Author.USER
) -> tuple[Tensor, Tensor]:
    """The first so many values in order, and their indices."""
    values, indices = current().emit(
        op, [input], options={"axis": axis, "count": count, "descending": bool(descending)}, author=author
    )
    return cast(Tensor, values), cast(Tensor, indices)


def topk(
    input: Tensor, k: int, dim: int | None = None, largest: bool = True, algo: TopKAlgo = TopKAlgo.MERGE_SORT
) -> tuple[Tensor, Tensor]:
    axis = axis_of("topk", input, -1 if dim is None else dim)
    if axis != input.dim - 1:
        raise mistake(ValueError, f"[topk] works only along the last axis, not {dim}; transpose first")
    return ranked("topk", input, axis, known("topk", "k", k), largest)


def argsort(input: Tensor, dim: int | None = None, descending: bool = False) -> Tensor:
    axis = axis_of("argsort", input, -1 if dim is None else dim)
    if input.static[axis] == DYNAMIC:
        input.shape[axis].refuse("the length of a sort")
    return ranked("argsort", input, axis, input.static[axis], descending)[1]


def argmax(input: Tensor, dim: int = -1, keepdim: bool = False) -> Tensor:
    axis = axis_of("argmax", input, dim)
    return without_axis(ranked("argsort", input, axis, 1, True)[1], axis, keepdim)


def argmin(input: Tensor, dim: int = -1, keepdim: bool = False) -> Tensor:
    axis = axis_of("argmin", input, dim)
    return without_axis(ranked("argsort", input, axis, 1, False)[1], axis, keepdim)

"""Operators that name, move and store tensors."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

from foothill._install.owners import here
from foothill._tile.builder import DYNAMIC, BareView, Options, Size, current
from foothill._tile.errors import mistake, warn
from foothill._tile.scalars import Scalar, is_integer, plain
from pypto._ops.arguments import (
    COMPOSITE,
    Operand,
    axis_of,
    constant,
    convert,
    dtype_of,
    emit,
    formerly,
    integers,
    known,
    reshaped,
    static_shape,
    tensor,
    unverified,
    valid_sizes,
    window,
)
from pypto._tensor import Tensor
from pypto._types import DT_UINT8, DataType

__all__ = [
    "assemble",
    "atomic_add",
    "clone",
    "concat",
    "expand_clone",
    "fillpad",
    "pack",
    "pad",
    "permute",
    "reshape",
    "transpose",
    "tril",
    "triu",
    "unpack",
    "unsqueeze",
    "view",
]


_MOST_CONCATENATED = 128


def block(source: Tensor, sizes: Sequence[Size], offsets: Sequence[Size], valid: Sequence[Size] = ()) -> Tensor:
    """A view that the user asked for."""
    result = window(source, sizes, offsets, valid)
    result.view_of, result.behind = source.view_of, (source, offsets)
    for axis, (size, offset) in enumerate(zip(sizes, offsets, strict=True)):
        if isinstance(offset, Scalar) and isinstance(size, int) and not valid:
            for loop in current().scope.loops:
                loop.bare_views.append(BareView(result, here(), axis, size, offset))
    return result


def view(
    input: Tensor,
    shape: Sequence[int] | DataType | None = None,
    offsets: Sequence[Size] | None = None,
    *,
    valid_shape: Sequence[Size] | None = None,
    dtype: DataType | None = None,
) -> Tensor:
    if dtype is not None or isinstance(shape, DataType):
        return emit("view_dtype", [input], item=dtype_of("view", dtype or shape).name)
    if offsets is None or is_integer(shape):
        raise mistake(TypeError, "[view] takes a block, as in view(x, shape, offsets); for another shape, use reshape")
    rank = tensor("view", input).dim
    sizes = static_shape("view", integers("view", "the shape", shape, rank))
    return block(input, sizes, integers("view", "the offsets", offsets, rank), valid_sizes("view", valid_shape, rank))


def _product(sizes: Sequence[Size]) -> Size:
    return functools.reduce(operator.mul, sizes, 1)


def reshape(
    input: Tensor, shape: Sequence[Size], *, valid_shape: Sequence[Size] | None = None, inplace: bool = False
) -> Tensor:
    sizes = integers("reshape", "the shape", shape)
    for size in sizes:
        if isinstance(size, Scalar) and not inplace:
            size.refuse("a size of a reshape without inplace=True")
    free = [at for at, size in enumerate(sizes) if isinstance(size, int) and size < 1]
    if len(free) > 1 or (free and sizes[free[0]] != -1):
        raise mistake(ValueError, f"[reshape] sizes must be at least 1, but for one -1; got {sizes}")
    if free:
        sizes[free[0]] = plain(_product(tensor("reshape", input).shape) // -_product(sizes))
    op = "reshape_inplace" if inplace else "reshape"
    result = reshaped(input, sizes, valid_sizes("reshape", valid_shape, len(sizes)), op)
    if inplace:
        result.title = input.title
        result.pinned = input.pinned or input.view_of is None
        input.pinned = result.pinned
    return result


def unsqueeze(input: Tensor, dim: int) -> Tensor:
    axis = axis_of("unsqueeze", input, dim, added=1)
    return reshaped(input, [*input.shape[:axis], 1, *input.shape[axis:]])


def clone(input: Tensor) -> Tensor:
    return emit("clone", [input], options={"copies": True})


def _store(op: str, source: Tensor, offsets: Any, target: Tensor, options: Options) -> None:
    at = integers(op, "the offsets", offsets, tensor(op, target).dim)
    current().store(op, [target, tensor(op, source)], at, options)
    # Scratch may be filled in whole blocks, and get its valid shape when it is read.
    for loop in () if target.pinned else current().scope.loops:
        loop.bare_views = [view for view in loop.bare_views if view.value is not source]


def assemble(*args: Any, parallel: bool = False, **kwargs: Any) -> None:
    """(source, offsets, target), or ([(source, offsets), ...], target); either may go on with `parallel`."""
    given = [
        *args,
        *(kwargs.pop(name) for name in ("input", "inputs", "src", "offsets", "out", "dst") if name in kwargs),
    ]
    if given and isinstance(given[-1], bool):
        parallel = given.pop()
    if kwargs or len(given) != (2 if given and isinstance(given[0], (list, tuple)) else 3):
        raise mistake(TypeError, "[assemble] takes (source, offsets, target) or ([(source, offsets), ...], target)")
    for source, offsets in given[0] if len(given) == 2 else [given[:2]]:
        _store("assemble", source, offsets, given[-1], {"unordered": parallel, "copies": len(given) == 2})


def atomic_add(src: Tensor, offsets: Sequence[Size], dst: Tensor) -> None:
    _store("atomic_add", src, offsets, dst, {"unordered": True})


def move(target: Tensor, source: Tensor) -> None:
    if tensor("move", source) is target:
        return
    if not target.pinned:
        return current().replace(target, source)
    if source.dtype is not target.dtype:
        warn(
            "tile-surprise",
            f"a {source.item} value replaces `{target.title}`, which is {target.item}. The device does not convert it, "
            f"as is done here; write pypto.cast(x, pypto.{target.item})",
        )
    if DYNAMIC not in (*source.static, *target.static) and math.prod(source.static) < math.prod(target.static):
        problem = f"a value of shape {source.static} replaces `{target.title}`, which is {target.static}"
        warn(
            "tile-undefined-data",
            f"{problem}, so the rest stays as it was; broadcast it with pypto.expand_clone, or store it at offsets",
        )
    current().store("move", [target, convert(source, target.dtype)])


def permute(input: Tensor, perm: Sequence[int]) -> Tensor:
    axes = [axis_of("permute", input, axis) for axis in perm]
    if sorted(axes) != list(range(input.dim)):
        raise mistake(ValueError, f"[permute] {list(perm)} must name each axis of {input.describe()} once")
    return emit("permute", [input], options={"axes": axes})


def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    low, high = sorted(axis_of("transpose", input, dim) for dim in (dim0, dim1))
    if (input.dim == 4 and (low, high) in ((0, 1), (0, 3))) or (
        input.dim > 4 and low != high and (low, high) != (3, 4)
    ):
        unverified("transpose", f"cannot swap axes {low} and {high} of {input.describe()}; reshape it to 3 axes first")
    return permute(input, [{low: high, high: low}.get(axis, axis) for axis in range(input.dim)])


def concat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    if not isinstance(tensors, (list, tuple)) or not 1 <= len(tensors) <= _MOST_CONCATENATED:
        raise mistake(ValueError, f"[concat] takes a list of 2 to {_MOST_CONCATENATED} tensors")
    return emit("concat", tensors, options={"axis": axis_of("concat", tensors[0], dim)})


def expand_clone(input: Tensor, shape: Sequence[int], *, valid_shape: Sequence[Size] | None = None) -> Tensor:
    sizes = static_shape("expand_clone", shape)
    return emit("expand", [input], valid_sizes("expand_clone", valid_shape, len(sizes)), shape=sizes)


def _padded(
    op: str, input: Tensor, before: Sequence[int], after: Sequence[int], mode: str, value: Operand | str
) -> Tensor:
    if mode != "constant":
        raise mistake(NotImplementedError, f"[{op}] the only mode is 'constant', not {mode!r}")
    shape = [size if size == DYNAMIC else size + a + b for size, a, b in zip(input.static, before, after, strict=True)]
    filler = constant(op, float(value) if isinstance(value, str) else value, input.dtype, exact=False)
    return emit("pad", [input, filler], options={"before": before}, shape=shape)


@formerly(input="x")
def pad(x: Tensor, pad: Sequence[int], mode: str = "constant", value: Operand | str = 0) -> Tensor:
    """As in torch, the pairs go from the last axis backwards."""
    widths = [known("pad", "a width", width) for width in pad]
    if len(widths) % 2 or len(widths) > 2 * tensor("pad", x).dim or min(widths, default=0) < 0:
        raise mistake(ValueError, f"[pad] takes a pair of widths from 0 up for each padded axis, but got {widths}")
    widths += [0] * (2 * x.dim - len(widths))
    return _padded("pad", x, widths[-2::-2], widths[::-2], mode, value)


@formerly(input="x")
def fillpad(x: Tensor, mode: str = "constant", value: Operand | str = 0) -> Tensor:
    if tensor("fillpad", x).dim > 2:
        raise mistake(ValueError, f"[fillpad] takes 1 or 2 axes, but got {x.describe()}")
    return _padded("fillpad", x, [0] * x.dim, [0] * x.dim, mode, value)


def _triangle(op: str, input: Tensor, diagonal: Size) -> Tensor:
    axis_of(op, input, -2)
    return emit("triangle", [input], integers(op, "the diagonal", [diagonal]), {"upper": op == "triu"})


def tril(input: Tensor, diagonal: Size = 0) -> Tensor:
    return _triangle("tril", input, diagonal)


def triu(input: Tensor, diagonal: Size = 0) -> Tensor:
    return _triangle("triu", input, diagonal)


def pack(input: Tensor) -> Tensor:
    """Its bytes, along one axis."""
    return emit("view_dtype", [reshape(input, [-1])], item=DT_UINT8.name, author=COMPOSITE)


def unpack(input: Tensor, dtype: DataType) -> Tensor:
    return emit("view_dtype", [reshape(input, [-1])], item=dtype_of("unpack", dtype).name, author=COMPOSITE)

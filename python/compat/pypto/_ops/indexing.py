"""Square brackets, and the operators that take a tensor of indices."""

from collections.abc import Sequence
from typing import Any

from foothill._tile.builder import Options, Size, current
from foothill._tile.errors import mistake, warn
from foothill._tile.scalars import Scalar, is_integer, is_symbolic, plain
from pypto._ops import movement
from pypto._ops.arguments import COMPOSITE, Operand, axis_of, constant, emit, known, reshaped, step, tensor
from pypto._ops.promotion import matched
from pypto._tensor import Tensor
from pypto._types import DT_BOOL, is_integral

__all__ = [
    "gather",
    "index_add",
    "index_add_",
    "index_add__ub",
    "index_add_ub",
    "index_put_",
    "index_select",
    "one_hot",
    "scatter",
    "scatter_",
    "scatter_update",
]


_WHOLE = slice(None)
_REDUCTIONS = {None: 0, "add": 1, "multiply": 2}


def _is_whole(entry: object) -> bool:
    return isinstance(entry, slice) and entry.start is None and entry.stop is None


def _is_gather(key: object) -> bool:
    return isinstance(key, slice) and isinstance(key.stop, Tensor)


def _entries(value: Tensor, key: Any) -> list[Any]:
    """A slice or an integer for each axis."""
    entries = list(key) if isinstance(key, tuple) else [key]
    dots = next((at for at, entry in enumerate(entries) if entry is ...), len(entries))
    named = len(entries) - (dots < len(entries))
    if named > value.dim:
        raise mistake(IndexError, f"{named} indices are too many for {value.describe()}")
    entries[dots : dots + 1] = [_WHOLE] * (value.dim - named)
    for entry in entries:
        parts = (
            [part for part in (entry.start, entry.stop) if part is not None] if isinstance(entry, slice) else [entry]
        )
        if entry is None:
            raise mistake(TypeError, "None is no index; add an axis with pypto.unsqueeze")
        if not all(map(is_integer, parts)):
            raise mistake(TypeError, f"an index is an integer, a slice of integers or one `...`, but not {entry!r}")
        if isinstance(entry, slice) and entry.step is not None and known("a slice", "the step", entry.step) != 1:
            raise mistake(
                ValueError, f"a slice's step must be 1, not {entry.step}; use pypto.gathermask or pypto.gather"
            )
    return entries


def _position(index: Size | None, size: Size, otherwise: Size = 0) -> Size:
    """A negative constant counts from the end."""
    if index is None:
        return otherwise
    return plain(index + size if not is_symbolic(index) and int(index) < 0 else index)


def read(value: Tensor, key: Any) -> Tensor | Scalar:
    if _is_gather(key):
        return gather(value, key.start, key.stop)
    entries, shape = _entries(value, key), value.shape
    starts = [
        _position(entry.start if isinstance(entry, slice) else entry, size)
        for entry, size in zip(entries, shape, strict=True)
    ]
    if not any(isinstance(entry, slice) for entry in entries):
        if not is_integral(value.dtype) and value.dtype is not DT_BOOL:
            problem = f"a run-time scalar is an integer, so it cannot be an element of {value.describe()}"
            raise mistake(TypeError, f"{problem}; slice it to keep a tensor, as in x[i : i + 1]")
        return current().load(value, starts)
    sizes: list[Size] = []
    for entry, start, size in zip(entries, starts, shape, strict=True):
        length = plain(_position(entry.stop, size, size) - start) if isinstance(entry, slice) else 1
        if isinstance(length, Scalar) and not _is_whole(entry):
            length.refuse("the length of a slice")
        if isinstance(length, int) and length < 1:
            raise mistake(ValueError, f"the slice {start}:{start + length} of {value.describe()} is empty")
        if isinstance(start, int) and isinstance(size, int) and start >= size:
            warn(
                "tile-load-out-of-bounds",
                f"index {start} is past the end of an axis of {value.describe()}, so nothing of this view is valid",
            )
        sizes.append(length)
    taken = movement.block(value, sizes, starts)
    kept = [size for size, entry in zip(sizes, entries, strict=True) if isinstance(entry, slice)]
    return taken if len(kept) == len(sizes) else reshaped(taken, kept)


def _store_offset(entry: Any, size: Size) -> Size:
    if not isinstance(entry, slice):
        return _position(entry, size)
    if entry.start is not None or entry.stop is None:
        return _position(entry.start, size)
    offset = plain(_position(entry.stop, size) - size)
    if not is_symbolic(offset) and offset != 0:
        warn(
            "tile-surprise",
            f"a store to `:{entry.stop}` goes to offset {offset}, its stop less the axis's size; "
            f"write `0:{entry.stop}`",
        )
    return offset


def write(target: Tensor, key: Any, value: Any) -> None:
    if _is_gather(key):
        scatter_(target, key.start, key.stop, value)
        return
    entries = [_WHOLE] if _is_whole(key) else _entries(target, key)
    if isinstance(value, Tensor) and all(map(_is_whole, entries)):
        return movement.move(target, value)
    offsets = [_store_offset(entry, size) for entry, size in zip(entries, target.shape, strict=False)]
    sliced = [isinstance(entry, slice) for entry in entries]
    if not any(sliced) and not isinstance(value, Tensor):
        value = emit("expand", [constant("a store", value, target.dtype)], shape=[1] * target.dim, author=COMPOSITE)
    elif isinstance(value, (int, float)):
        raise mistake(TypeError, f"a number cannot fill a slice; store pypto.full(shape, {value}, pypto.{target.item})")
    elif tensor("a store", value).dim == sum(sliced) < target.dim:
        sizes = iter(value.shape)
        value = reshaped(value, [next(sizes) if kept else 1 for kept in sliced])
    movement.assemble(value, offsets, target)


def gather(input: Tensor, dim: int, index: Tensor) -> Tensor:
    return emit("gather", [input, index], options={"axis": axis_of("gather", input, dim)})


def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    return emit("index_select", [input, index], options={"axis": axis_of("index_select", input, dim)})


def one_hot(input: Tensor, num_classes: int) -> Tensor:
    return emit("one_hot", [input], options={"count": known("one_hot", "num_classes", num_classes)})


def _store(op: str, inputs: Sequence[object], options: Options | None = None) -> Tensor:
    current().store(op, [tensor(op, value) for value in inputs], options=options)
    return tensor(op, inputs[0])


def scatter_(input: Tensor, dim: int, index: Tensor, src: Operand, *, reduce: str | None = None) -> Tensor:
    axis = axis_of("scatter", input, dim)
    if reduce not in _REDUCTIONS:
        raise mistake(ValueError, f"[scatter] reduce must be None, 'add' or 'multiply', but is {reduce!r}")
    values = src if isinstance(src, Tensor) else constant("scatter", src, input.dtype, exact=False)
    return _store("scatter", [input, values, index], {"axis": axis, "combine": _REDUCTIONS[reduce]})


def scatter(input: Tensor, dim: int, index: Tensor, src: Operand, *, reduce: str | None = None) -> Tensor:
    return scatter_(emit("clone", [input]), dim, index, src, reduce=reduce)


def scatter_update(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    if axis_of("scatter_update", input, dim) != input.dim - 2:
        raise mistake(ValueError, f"[scatter_update] dim must be -2, but is {dim}")
    return _store(
        "scatter_update", [input, matched("scatter_update", tensor("scatter_update", src), input.dtype), index]
    )


def index_add_(input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1) -> Tensor:
    terms = source if alpha == 1 else step("mul", source, alpha)
    return _store("index_add", [input, terms, index], {"axis": axis_of("index_add", input, dim)})


def index_add(input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1) -> Tensor:
    return index_add_(emit("clone", [input]), dim, index, source, alpha=alpha)


# These work in UB rather than in global memory, to the same values.
index_add_ub, index_add__ub = index_add, index_add_


def index_put_(input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False) -> Tensor:
    if not isinstance(indices, (list, tuple)) or not 1 <= len(indices) <= tensor("index_put_", input).dim:
        raise mistake(ValueError, "[index_put_] takes a tuple of index tensors, at most one for each axis")
    return _store("index_put", [input, values, *indices], {"combine": _REDUCTIONS["add" if accumulate else None]})

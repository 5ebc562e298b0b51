"""Loops, conditions, tile shapes, and the scopes of options."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from foothill._install.owners import here
from foothill._tile import builder, control, walker
from foothill._tile.builder import Size
from foothill._tile.errors import mistake
from foothill._tile.scalars import Scalar, scalar
from pypto import _options
from pypto._ops.arguments import known

__all__ = [
    "cond",
    "get_cube_tile_shapes",
    "get_vec_tile_shapes",
    "is_loop_begin",
    "is_loop_end",
    "loop",
    "loop_unroll",
    "options",
    "set_cube_tile_shapes",
    "set_matrix_size",
    "set_semantic_label",
    "set_vec_tile_shapes",
]


_MOST_TILE_AXES = 5
_LARGEST_TILE = 2**31 - 1
_FORMS = {"set_vec_tile_shapes": "(32, 128)", "set_cube_tile_shapes": "([mL0, mL1], [kL0, kL1], [nL0, nL1])"}


def loop(
    *bounds: Size,
    name: str | None = None,
    idx_name: str | None = None,
    unroll_list: Iterable[int] | None = None,
    submit_before_loop: bool = False,
    parallel: bool = False,
) -> control.Range:
    if not 1 <= len(bounds) <= 3:
        raise mistake(TypeError, "[loop] takes (stop), (start, stop) or (start, stop, step)")
    start, stop, step = map(scalar, (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3])
    factors = sorted({1, *(known("loop", "an unroll factor", each) for each in unroll_list or ())}, reverse=True)
    if factors[-1] < 1 or not step.terms:
        raise mistake(ValueError, f"[loop] the step is {step} and the unroll factors {factors}; none may be 0")
    title = str(idx_name or name or "")
    return control.Range(start, stop, step, factors, False, title, bool(submit_before_loop), bool(parallel), here())


def loop_unroll(*bounds: Size, **keywords: Any) -> control.Range:
    return dataclasses.replace(loop(*bounds, **keywords), grouped=True)


def is_loop_begin(index: Size) -> Scalar:
    return scalar(scalar(index) == control.loop_of(scalar(index), "is_loop_begin").start)


def is_loop_end(index: Size) -> Scalar:
    found = control.loop_of(scalar(index), "is_loop_end")
    downwards = found.step.is_concrete() and found.step.concrete() < 0
    return index + found.step <= found.stop if downwards else index + found.step >= found.stop


def cond(condition: Any) -> Any:
    return condition


def _set(**changes: Any) -> None:
    scope = builder.scope()
    scope.setting = scope.setting._replace(**changes)


def _tile_sizes(function: str, sizes: Any, counts: range) -> list[int]:
    if not isinstance(sizes, (list, tuple)) or len(sizes) not in counts:
        wanted = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else counts[0]
        raise mistake(ValueError, f"[{function}] expected {wanted} sizes, as in {_FORMS[function]}, but got {sizes!r}")
    if any(isinstance(size, (list, tuple)) for size in sizes):
        raise mistake(TypeError, f"[{function}] expected ints, as in {_FORMS[function]}, but got {sizes!r}")
    found = [known(function, "a tile's size", size) for size in sizes]
    if not 1 <= min(found) <= max(found) <= _LARGEST_TILE:
        raise mistake(ValueError, f"[{function}] a tile's sizes must be positive ints of 32 bits, but are {found}")
    return found


def set_vec_tile_shapes(*shapes: int) -> None:
    sizes = _tile_sizes("set_vec_tile_shapes", shapes, range(1, _MOST_TILE_AXES + 1))
    _set(vector=tuple(sizes), vector_place=here())


def get_vec_tile_shapes() -> list[int]:
    return list(builder.scope().setting.vector)


def set_cube_tile_shapes(m: Sequence[int], k: Sequence[int], n: Sequence[int], enable_split_k: bool = False) -> None:
    rows, columns = (_tile_sizes("set_cube_tile_shapes", sizes, range(2, 3)) for sizes in (m, n))
    depth = _tile_sizes("set_cube_tile_shapes", k, range(2, 4))
    (m0, m1), (n0, n1) = rows, columns
    _set(cube=builder.CubeTile(m0, m1, depth[0], depth[1], depth[-1], n0, n1, bool(enable_split_k)), cube_place=here())


def get_cube_tile_shapes() -> tuple[list[int], list[int], list[int], bool]:
    tile = builder.scope().setting.cube or builder.CubeTile()
    return [tile.m0, tile.m1], [tile.k0, tile.k1_left, tile.k1_right], [tile.n0, tile.n1], tile.splits_k


def set_semantic_label(label: str) -> None:
    _set(label=str(label))


def set_matrix_size(size: Sequence[int]) -> None:
    """The true [m, k, n] of padded NZ operands. Here no operand is padded."""
    for each in size:
        if not isinstance(each, (int, Scalar)):
            raise mistake(TypeError, f"[set_matrix_size] takes [m, k, n], but got {size!r}")


class options:
    """A decorator or a context manager. The keywords are those of jit, and `vec_tile_shapes` and `cube_tile_shapes`."""

    def __init__(self, name: str | None = None, **groups: Any) -> None:
        self._vector, self._cube = groups.pop("vec_tile_shapes", None), groups.pop("cube_tile_shapes", None)
        self._groups = groups
        self._entered: list[contextlib.ExitStack] = []

    def _enter(self) -> contextlib.ExitStack:
        with contextlib.ExitStack() as stack:
            stack.enter_context(_options.applied(self._groups))
            if self._vector:
                set_vec_tile_shapes(*self._vector)
            if self._cube:
                set_cube_tile_shapes(*self._cube)
            return stack.pop_all()

    def __enter__(self) -> "options":
        self._entered.append(self._enter())
        return self

    def __exit__(self, *_: object) -> None:
        self._entered.pop().close()

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            inside = builder.active()
            with self._enter():
                return (walker.callee(function) if inside and not inside.traced else function)(*args, **kwargs)

        return wrapper

"""Loops, conditions, and the scopes of options."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any

from foothill._install.owners import here
from foothill._tile import builder, control, walker
from foothill._tile.builder import Size
from foothill._tile.errors import mistake
from foothill._tile.scalars import Scalar, scalar
from pypto import _options
from pypto._ops.arguments import known
from pypto._tiles import set_cube_tile_shapes, set_vec_tile_shapes

__all__ = ["cond", "is_loop_begin", "is_loop_end", "loop", "loop_unroll", "options"]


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

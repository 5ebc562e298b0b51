"""Loops, conditions, and the scopes of options."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from foothill._install.owners import here
from foothill._tile import builder, control, walker
from foothill._tile.builder import Loop, Size
from foothill._tile.errors import Place, mistake
from foothill._tile.scalars import Scalar, scalar
from pypto import _options
from pypto._ops.arguments import known
from pypto._ops.convolution import set_conv_tile_shapes
from pypto._tiles import set_cube, set_matrix_size, set_vector

__all__ = ["CubeTile", "cond", "is_loop_begin", "is_loop_end", "loop", "loop_unroll", "options", "set_options"]

_LOOP_KEYWORDS = "name", "idx_name", "unroll_list", "submit_before_loop", "parallel"


def loop(
    *bounds: Size,
    name: str | None = None,
    idx_name: str | None = None,
    unroll_list: Iterable[int] | None = None,
    submit_before_loop: bool = False,
    parallel: bool = False,
    **unknown: object,
) -> control.Range:
    if not 1 <= len(bounds) <= 3:
        raise mistake(TypeError, "[loop] takes (stop), (start, stop) or (start, stop, step)")
    for keyword, value in unknown.items():
        if not isinstance(value, str):  # which can only be a name, and a name has no effect
            _options.warn_of_unknown("pypto.loop", keyword, _LOOP_KEYWORDS)
    start, stop, step = map(scalar, (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3])
    factors = sorted({1, *(known("loop", "an unroll factor", each) for each in unroll_list or ())}, reverse=True)
    if factors[-1] < 1 or not step.terms:
        raise mistake(ValueError, f"[loop] the step is {step} and the unroll factors {factors}; none may be 0")
    title = str(idx_name or name or "")
    return control.Range(start, stop, step, factors, False, title, bool(submit_before_loop), bool(parallel), here())


def loop_unroll(*bounds: Size, **keywords: Any) -> control.Range:
    return dataclasses.replace(loop(*bounds, **keywords), grouped=True)


def is_loop_begin(index: Size) -> Scalar:
    return control.at_bound(scalar(index), "is_loop_begin", lambda loop: scalar(loop.start == index))


def is_loop_end(index: Size) -> Scalar:
    def is_last(loop: Loop) -> Scalar:
        downwards = loop.step.is_concrete() and loop.step.concrete() < 0
        return index + loop.step <= loop.stop if downwards else index + loop.step >= loop.stop

    return control.at_bound(scalar(index), "is_loop_end", is_last)


def cond(scalar: Any, file: str | None = None, lineno: int | None = None) -> Any:
    return scalar


class CubeTile(NamedTuple):
    m: Sequence[int]
    k: Sequence[int]
    n: Sequence[int]
    enable_split_k: bool = False


_SHAPES: dict[str, Callable[..., None]] = {
    "vec_tile_shapes": set_vector,
    "cube_tile_shapes": set_cube,
    "conv_tile_shapes": lambda place, l1, l0=None, has_l0=True: set_conv_tile_shapes(l1, l0 if has_l0 else None),
    "matrix_size": lambda place, *size: set_matrix_size(size),
}


def _change(given: Mapping[str, Any], place: Place) -> None:
    _options.change({key: value for key, value in given.items() if key not in _SHAPES}, place)
    for key, setter in _SHAPES.items():
        if given.get(key):
            setter(place, *given[key])


def set_options(**given: Any) -> None:
    """The keywords are those of jit, and shapes such as `vec_tile_shapes`."""
    _change(given, here())


class options:
    """`set_options`, as a decorator or a context manager."""

    def __init__(self, name: str | None = None, **given: Any) -> None:
        self._given, self._place = given, here()
        self._entered: list[contextlib.ExitStack] = []

    def _enter(self) -> contextlib.ExitStack:
        with contextlib.ExitStack() as stack:
            stack.enter_context(_options.applied({}))
            _change(self._given, self._place)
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

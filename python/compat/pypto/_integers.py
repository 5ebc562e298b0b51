"""Functions of run-time integers."""

from foothill._tile.builder import Size, Value
from foothill._tile.errors import mistake
from foothill._tile.scalars import Scalar, scalar
from pypto._unsupported import instead_of

__all__ = ["ceildiv", "max", "min"]


def _integer(function: str, value: Size | Value) -> Scalar:
    if isinstance(value, Value):
        raise mistake(TypeError, f"[{function}] takes two integers, and no tensor{instead_of(function, ())}")
    return scalar(value)


def min(a: Size, b: Size) -> Scalar:
    return _integer("min", a).min(_integer("min", b))


def max(a: Size, b: Size) -> Scalar:
    return _integer("max", a).max(_integer("max", b))


def ceildiv(a: Size, b: Size) -> Size:
    return (a + b - 1) // b

"""Checks what an operator is given, and hands it to the builder."""

import functools
import numbers
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from foothill._tile.builder import Author, Options, Size, current
from foothill._tile.errors import kind_of, mistake, warn
from foothill._tile.scalars import Scalar, is_integer, is_symbolic, plain
from pypto import _options
from pypto._tensor import Tensor
from pypto._types import CastMode, DataType, Element, is_integral

Operand = Tensor | Element | Scalar | float

Function = TypeVar("Function", bound=Callable[..., Any])

COMPOSITE = Author.COMPOSITE


def formerly(**names: str) -> Callable[[Function], Function]:
    """Also takes the keywords that an earlier release had, each given with its present name."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            return function(*args, **{names.get(name, name): value for name, value in kwargs.items()})

        return cast(Function, call)

    return decorate


def unverified(op: str, lack: str) -> None:
    """For a form that the vendor's released compiler takes, and its later manual excludes."""
    warn("tile-unverified", f"[{op}] is computed here, but by the vendor's manual the device {lack}")


def axis_combining() -> Options:
    return {"combines_axis": any(_options.get("operation").values())}


def tensor(op: str, value: object) -> Tensor:
    if not isinstance(value, Tensor):
        raise mistake(TypeError, f"[{op}] expected a pypto tensor, but got {kind_of(value)}")
    return value


def dtype_of(op: str, dtype: object) -> DataType:
    if not isinstance(dtype, DataType):
        raise mistake(TypeError, f"[{op}] the dtype must be one such as pypto.DT_FP32, but is {dtype!r}")
    return dtype


def emit(
    op: str, inputs: Sequence[object], scalars: Sequence[Size] = (), options: Options | None = None, **more: Any
) -> Tensor:
    return cast(Tensor, current().emit(op, [tensor(op, value) for value in inputs], scalars, options, **more)[0])


def signed(word: int) -> int:
    """The same 64 bits."""
    return int((word + 2**63) % 2**64 - 2**63)


def known(op: str, what: str, value: Any) -> int:
    if is_symbolic(value):
        value.refuse(f"{what} of {op}")
    if not is_integer(value):
        raise mistake(TypeError, f"[{op}] {what} must be an int, but is {value!r}")
    return int(value)


def axis_of(op: str, value: object, dim: object, added: int = 0) -> int:
    rank, axis = tensor(op, value).dim + added, known(op, "the axis", dim)
    if not -rank <= axis < rank:
        raise mistake(IndexError, f"[{op}] there is no axis {axis} in {tensor(op, value).describe()}")
    return axis % rank


def integers(op: str, what: str, values: Any, count: int | None = None) -> list[Size]:
    if not isinstance(values, (list, tuple)) or not values or not all(map(is_integer, values)):
        raise mistake(TypeError, f"[{op}] {what} must be a list of integers, but is {values!r}")
    if count is not None and len(values) != count:
        raise mistake(ValueError, f"[{op}] {what} must have {count} entries, one for each axis, but is {list(values)}")
    return [value if type(value) is int else plain(value) for value in values]


def static_shape(op: str, shape: Any) -> list[int]:
    sizes = [known(op, "a size", size) for size in integers(op, "the shape", shape)]
    if min(sizes) < 1:
        raise mistake(ValueError, f"[{op}] every size must be at least 1, but the shape is {sizes}")
    return sizes


def valid_sizes(op: str, valid_shape: Any, rank: int) -> list[Size]:
    return integers(op, "valid_shape", valid_shape, rank) if valid_shape else []


def constant(op: str, value: object, dtype: DataType, exact: bool = True) -> Tensor:
    """A scalar operand. If `exact`, a float should not become an integer."""
    if isinstance(value, Element):
        return constant(op, value.value, dtype, exact=False)
    if isinstance(value, Scalar):
        return emit("constant", [], [value], item=dtype.name)
    if not isinstance(value, numbers.Real):
        raise mistake(TypeError, f"[{op}] expected a pypto tensor or a number, but got {kind_of(value)}")
    if isinstance(value, numbers.Integral) and (is_integral(dtype) or abs(int(value)) < 2**63):
        return emit("constant", [], options={"is_integer": True, "integer": signed(int(value))}, item=dtype.name)
    if exact and is_integral(dtype):
        remedy = "Use an int, or cast the tensor to DT_FP32"
        unverified(op, f"takes no float with a {dtype.name} tensor, and {value} is cut to an integer. {remedy}")
    return emit("constant", [], number=float(value), item=dtype.name)


def operands(op: str, *values: object) -> list[Tensor]:
    """Scalars take the type of the first tensor."""
    dtype = tensor(op, next((value for value in values if isinstance(value, Tensor)), values[0])).dtype
    return [value if isinstance(value, Tensor) else constant(op, value, dtype) for value in values]


def step(op: str, *values: object, author: Author = COMPOSITE) -> Tensor:
    """An elementwise part of a composite."""
    return emit(op, operands(op, *values), author=author)


def convert(
    value: Tensor,
    dtype: DataType,
    mode: CastMode = CastMode.CAST_NONE,
    saturate: bool = False,
    author: Author = COMPOSITE,
) -> Tensor:
    """A cast inside a composite, between any two types."""
    if value.dtype is dtype:
        return value
    return emit("cast", [value], options={"rounding": mode, "saturates": saturate}, item=dtype.name, author=author)


def reshaped(value: Tensor, sizes: Sequence[Size], valid: Sequence[Size] = (), op: str = "reshape") -> Tensor:
    result = emit(op, [value], [*sizes, *valid], shape=sizes)
    result.sizes = list(sizes)
    return result


def window(value: Tensor, sizes: Sequence[Size], offsets: Sequence[Size], valid: Sequence[Size] = ()) -> Tensor:
    result = emit("view", [value], [*offsets, *valid], shape=sizes)
    result.sizes = list(sizes)
    return result

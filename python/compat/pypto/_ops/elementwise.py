"""Operators on each element."""

from collections.abc import Callable
from typing import Any

from foothill._tile.builder import Options
from foothill._tile.errors import mistake
from foothill._tile.scalars import is_integer, scalar
from pypto._ops.arguments import (
    COMPOSITE,
    Operand,
    axis_combining,
    dtype_of,
    emit,
    formerly,
    operands,
    tensor,
    unverified,
)
from pypto._ops.promotion import arithmetic, floated, promoted, tolerated
from pypto._tensor import Tensor
from pypto._types import (
    DT_FP32,
    DT_INT16,
    DT_INT32,
    CastMode,
    DataType,
    Element,
    PrecisionType,
    SaturationMode,
)

__all__ = [
    "abs",
    "acos",
    "acosh",
    "add",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "bitwise_and",
    "bitwise_left_shift",
    "bitwise_not",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "cast",
    "cbrt",
    "ceil",
    "ceil_div",
    "copysign",
    "cos",
    "cosh",
    "div",
    "eq",
    "erf",
    "erfc",
    "exp",
    "exp2",
    "expm1",
    "floor",
    "floor_div",
    "fmod",
    "gcd",
    "ge",
    "greater",
    "gt",
    "hypot",
    "isfinite",
    "isnan",
    "le",
    "log",
    "log1p",
    "log2",
    "log10",
    "logical_and",
    "logical_not",
    "lt",
    "maximum",
    "minimum",
    "mul",
    "ne",
    "neg",
    "pow",
    "reciprocal",
    "relu",
    "remainder",
    "rsqrt",
    "sign",
    "signbit",
    "sin",
    "sinh",
    "sqrt",
    "sub",
    "tan",
    "tanh",
    "trunc",
]


# The vendor names these arguments differently from one operator to the next.
_FIRST = ("input", "input_tensor", "input1", "first", "a", "base", "x", "self")
_SECOND = ("other", "input2", "second", "b", "exponent")
_COMBINING = {"add", "sub", "mul", "div", "maximum", "minimum"}
_BITS = {DT_FP32: DT_INT32, DataType.DT_FP16: DT_INT16, DataType.DT_BF16: DT_INT16}

Preparation = Callable[..., list[Tensor]]


def _only_operands(op: str, count: int, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    kwargs.pop("precision_type", None)  # both are the same here
    second = [kwargs.pop(name) for name in _SECOND if name in kwargs and count == 2]
    first = [kwargs.pop(name) for name in _FIRST if name in kwargs]
    given = [*first, *(arg for arg in args if not isinstance(arg, PrecisionType)), *second]
    if len(given) != count or kwargs:
        extra = f", and no `{next(iter(kwargs))}`" if kwargs else f", but got {len(given)}"
        raise mistake(TypeError, f"[{op}] takes {count} operand{'s' * (count - 1)}{extra}")
    return given


def _apply(op: str, inputs: list[Tensor]) -> Tensor:
    dtype = inputs[0].dtype
    if (
        op.startswith("bitwise")
        and "shift" not in op
        and dtype in _BITS
        and inputs[-1].dtype is dtype
        and inputs[-1].dim
    ):
        unverified(op, f"takes only integers, not {dtype.name}")
        bits = [emit("view_dtype", [each], item=_BITS[dtype].name, author=COMPOSITE) for each in inputs]
        return emit("view_dtype", [emit(op, bits)], item=dtype.name, author=COMPOSITE)
    return emit(op, inputs, options=axis_combining() if op in _COMBINING else None)


def _of_floats(op: str, value: Tensor) -> list[Tensor]:
    if tensor(op, value).dtype not in _BITS:
        remedy = f"pypto.cast({value.title or '...'}, pypto.DT_FP32)"
        raise mistake(TypeError, f"[{op}] takes only floats, not {value.item}; write {remedy}", code="FC0001")
    return [value]


def _operator(op: str, count: int, prepare: Preparation) -> Callable[..., Tensor]:
    def apply(*args: Any, **kwargs: Any) -> Any:
        given = _only_operands(op, count, args, kwargs)
        if op in ("maximum", "minimum") and all(map(is_integer, given)):
            return scalar(given[0]).max(given[1]) if op == "maximum" else scalar(given[0]).min(given[1])
        return _apply(op, prepare(op, *given))

    apply.__name__ = apply.__qualname__ = op
    return apply


def _unary(op: str, prepare: Preparation = operands) -> Callable[..., Tensor]:
    return _operator(op, 1, prepare)


def _binary(op: str, prepare: Preparation = operands) -> Callable[..., Tensor]:
    return _operator(op, 2, prepare)


abs = _unary("abs")
acos = _unary("acos")
acosh = _unary("acosh")
asin = _unary("asin")
asinh = _unary("asinh")
atan = _unary("atan")
atanh = _unary("atanh")
bitwise_not = _unary("bitwise_not")
cbrt = _unary("cbrt")
ceil = _unary("ceil")
cos = _unary("cos")
cosh = _unary("cosh")
erf = _unary("erf")
erfc = _unary("erfc")
exp = _unary("exp")
exp2 = _unary("exp2", floated)
expm1 = _unary("expm1", floated)
floor = _unary("floor")
isfinite = _unary("isfinite")
isnan = _unary("isnan")
log = _unary("log", _of_floats)
log10 = _unary("log10", _of_floats)
log1p = _unary("log1p", _of_floats)
log2 = _unary("log2", _of_floats)
logical_not = _unary("logical_not")
neg = _unary("neg")
reciprocal = _unary("reciprocal")
relu = _unary("relu")
rsqrt = _unary("rsqrt")
sign = _unary("sign")
signbit = _unary("signbit")
sin = _unary("sin")
sinh = _unary("sinh")
sqrt = _unary("sqrt")
tan = _unary("tan")
tanh = _unary("tanh")
trunc = _unary("trunc")
atan2 = _binary("atan2")
bitwise_and = _binary("bitwise_and")
bitwise_left_shift = _binary("bitwise_left_shift")
bitwise_or = _binary("bitwise_or")
bitwise_right_shift = _binary("bitwise_right_shift")
bitwise_xor = _binary("bitwise_xor")
ceil_div = _binary("ceil_div")
copysign = _binary("copysign", floated)
eq = _binary("eq", tolerated)
floor_div = _binary("floor_div")
fmod = _binary("fmod")
gcd = _binary("gcd")
ge = _binary("ge", tolerated)
gt = _binary("gt", tolerated)
hypot = _binary("hypot", tolerated)
le = _binary("le", tolerated)
logical_and = _binary("logical_and", promoted)
lt = _binary("lt", tolerated)
maximum = _binary("maximum")
minimum = _binary("minimum")
mul = _binary("mul", arithmetic)
ne = _binary("ne", tolerated)
pow = _binary("pow", promoted)
remainder = _binary("remainder")
greater = gt


def _scaled(other: Operand, alpha: float) -> Operand:
    return other if alpha == 1 else (other.value if isinstance(other, Element) else other) * alpha


@formerly(input="input_tensor")
def add(input_tensor: Operand, other: Operand, *, alpha: float = 1) -> Tensor:
    return _apply("add", arithmetic("add", input_tensor, _scaled(other, alpha)))


@formerly(input="input_tensor")
def sub(input_tensor: Operand, other: Operand, *, alpha: float = 1) -> Tensor:
    return _apply("sub", arithmetic("sub", input_tensor, _scaled(other, alpha)))


def div(input: Operand, other: Operand, precision_type: PrecisionType = PrecisionType.HIGH_PRECISION) -> Tensor:
    dtypes = {side.dtype for side in (input, other) if isinstance(side, Tensor)}
    return _apply("div", (floated if dtypes in ({DT_INT16}, {DT_INT32}) else arithmetic)("div", input, other))


def cast(
    input: Tensor,
    dtype: DataType,
    mode: CastMode = CastMode.CAST_NONE,
    satmode: SaturationMode = SaturationMode.OFF,
) -> Tensor:
    options: Options = {"rounding": CastMode(mode), "saturates": SaturationMode(satmode) is SaturationMode.ON}
    if tensor("cast", input).dtype is dtype_of("cast", dtype) and (dtype is not DT_FP32 or mode <= CastMode.CAST_RINT):
        return emit("clone", [input])
    return emit("cast", [input], options=options, item=dtype.name)

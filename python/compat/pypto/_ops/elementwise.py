"""Operators on each element."""

from collections.abc import Callable
from typing import Any

from foothill._tile.builder import Options
from foothill._tile.errors import mistake
from foothill._tile.scalars import is_integer, scalar
from pypto._ops.arguments import Operand, constant, convert, dtype_of, emit, known, operands, reshaped, step, tensor
from pypto._tensor import Tensor
from pypto._types import DT_FP32, CastMode, DataType, Element, PrecisionType, SaturationMode, is_integral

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
    "axpy_",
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
    "clip",
    "copysign",
    "cos",
    "cosh",
    "div",
    "eq",
    "erf",
    "erfc",
    "exp",
    "exp2",
    "expand_exp_dif",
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
    "lrelu",
    "lt",
    "maximum",
    "minimum",
    "mul",
    "ne",
    "neg",
    "pow",
    "prelu",
    "reciprocal",
    "relu",
    "remainder",
    "round",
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
    "where",
]


def _only_operands(op: str, count: int, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    """The vendor names these arguments differently from one operator to the next. Both precisions are the same here."""
    kwargs.pop("precision_type", None)
    second = [kwargs.pop(name) for name in ("other", "b", "exponent") if name in kwargs and count == 2]
    first = [kwargs.pop(name) for name in ("input", "input_tensor", "a", "base", "x", "self") if name in kwargs]
    given = [*first, *(arg for arg in args if not isinstance(arg, PrecisionType)), *second]
    if len(given) != count or kwargs:
        extra = f", and no `{next(iter(kwargs))}`" if kwargs else f", but got {len(given)}"
        raise mistake(TypeError, f"[{op}] takes {count} operand{'s' * (count - 1)}{extra}")
    return given


def _unary(op: str) -> Callable[..., Tensor]:
    def apply(*args: Any, **kwargs: Any) -> Tensor:
        return emit(op, _only_operands(op, 1, args, kwargs))

    apply.__name__ = apply.__qualname__ = op
    return apply


def _binary(op: str) -> Callable[..., Tensor]:
    def apply(*args: Any, **kwargs: Any) -> Any:
        a, b = _only_operands(op, 2, args, kwargs)
        if op in ("maximum", "minimum") and is_integer(a) and is_integer(b):
            return scalar(a).max(b) if op == "maximum" else scalar(a).min(b)
        return emit(op, operands(op, a, b))

    apply.__name__ = apply.__qualname__ = op
    return apply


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
exp2 = _unary("exp2")
expm1 = _unary("expm1")
floor = _unary("floor")
isfinite = _unary("isfinite")
isnan = _unary("isnan")
log = _unary("log")
log10 = _unary("log10")
log1p = _unary("log1p")
log2 = _unary("log2")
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
copysign = _binary("copysign")
eq = _binary("eq")
floor_div = _binary("floor_div")
fmod = _binary("fmod")
gcd = _binary("gcd")
ge = _binary("ge")
gt = _binary("gt")
hypot = _binary("hypot")
le = _binary("le")
logical_and = _binary("logical_and")
lt = _binary("lt")
maximum = _binary("maximum")
minimum = _binary("minimum")
mul = _binary("mul")
ne = _binary("ne")
pow = _binary("pow")
remainder = _binary("remainder")
greater = gt


def add(input_tensor: Operand, other: Operand) -> Tensor:
    return emit("add", operands("add", input_tensor, other))


def sub(input_tensor: Operand, other: Operand) -> Tensor:
    return emit("sub", operands("sub", input_tensor, other))


def div(input: Operand, other: Operand, precision_type: PrecisionType = PrecisionType.HIGH_PRECISION) -> Tensor:
    a, b = operands("div", input, other)
    if a.dtype is b.dtype and a.dtype in (DataType.DT_INT16, DataType.DT_INT32):
        sides = [convert(side, DT_FP32) if isinstance(side, Tensor) else side for side in (input, other)]
        a, b = operands("div", *sides)
    return emit("div", [a, b])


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


def where(condition: Tensor, input: Operand, other: Operand) -> Tensor:
    if isinstance(input, Tensor) or isinstance(other, Tensor):
        return emit("where", [condition, *operands("where", input, other)])
    dtype = next((side.dtype for side in (input, other) if isinstance(side, Element)), DT_FP32)
    return emit("where", [condition, constant("where", input, dtype), constant("where", other, dtype)])


def clip(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    raised = emit("clone", [input]) if min is None else maximum(input, min)
    return raised if max is None else minimum(raised, max)


def round(input: Tensor, decimals: int = 0) -> Tensor:
    places = known("round", "decimals", decimals)
    if places == 0 or (places > 0 and is_integral(tensor("round", input).dtype)):
        return emit("round", [input])
    there, back = ("mul", "div") if places > 0 else ("div", "mul")
    scale = 10.0 ** (places if places > 0 else -places)
    return convert(step(back, emit("round", [step(there, convert(input, DT_FP32), scale)]), scale), input.dtype)


def lrelu(other: Tensor, negative_slope: float | Element = 0.01) -> Tensor:
    return emit("prelu", operands("lrelu", other, negative_slope))


def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """One weight for each index of axis 1."""
    trailing = [1] * (tensor("prelu", input).dim - 2)
    return emit("prelu", [input, reshaped(weight, [*tensor("prelu", weight).shape, *trailing])])


def axpy_(y: Tensor, x: Tensor, alpha: float = 1.0) -> Tensor:
    y.move(add(y, mul(convert(tensor("axpy_", x), y.dtype), alpha)))
    return y


def expand_exp_dif(input: Tensor, other: Tensor) -> Tensor:
    return exp(sub(input, other))

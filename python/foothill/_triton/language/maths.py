"""Elementwise functions, those of the vendor's libdevice among them."""

import functools
import math
from collections.abc import Callable
from typing import Any

import triton.language as tl

from foothill import _triton_core
from foothill._triton.language import tensors
from foothill._triton.language.blocks import cast
from foothill._triton.language.table import BUILTINS, LIBDEVICE, builtin
from foothill._triton.language.tensors import Operand, Tensor, binary, made, promoted, tensor, true_divide, where

_ALIASES = {"sqrt": "sqrt_rn", "rsqrt": "rsqrt_rn", "rint": "nearbyint", "gamma": "tgamma"}


def _function(name: str, *operands: Operand, **named: Operand) -> Tensor:
    given = [*operands, *named.values()]
    if len(given) != _triton_core.functions()[name]:
        raise TypeError(f"{name} takes {_triton_core.functions()[name]} arguments, not {len(given)}")
    values = promoted(given[0], given[1]) if len(given) == 2 else [tensor(given[0])]
    dtype = values[0].dtype
    tensors.vet(dtype)
    if dtype.is_fp8():
        return tensor(_function(name, *(tensor(value, tl.float32) for value in values)), dtype)
    if not dtype.is_floating() and not (name == "pow" and dtype.is_int_signed()):
        raise ValueError(f"Expected dtype fp16, bf16 or fp32 for {name}, but got {dtype}")
    return made("function", values, dtype, values[0].shape, text=name)


for _name in _triton_core.functions():
    for _alias in (_name, f"fast_{_name}f", _ALIASES.get(_name, _name)):
        BUILTINS[_alias] = functools.partial(_function, _name)


def _keeps_nan(propagate_nan: Any) -> bool:
    return bool(propagate_nan) if isinstance(propagate_nan, bool | None) else propagate_nan == tl.PropagateNan.ALL


def _widened(value: Operand) -> Operand:
    return tensor(value, tl.float32) if tensors.dtype_of(value).is_bf16() else value


@builtin()
def maximum(x: Operand, y: Operand, propagate_nan: Any = None) -> Tensor:
    return binary(
        "maximum" if _keeps_nan(propagate_nan) else "maximum_number", tensor(_widened(x)), tensor(_widened(y))
    )


@builtin()
def minimum(x: Operand, y: Operand, propagate_nan: Any = None) -> Tensor:
    return binary(
        "minimum" if _keeps_nan(propagate_nan) else "minimum_number", tensor(_widened(x)), tensor(_widened(y))
    )


LIBDEVICE.update(max=maximum, min=minimum)


@builtin()
def clamp(x: Operand, min: Operand, max: Operand, propagate_nan: Any = None) -> Tensor:
    return minimum(maximum(x, min, propagate_nan), max, propagate_nan)


@builtin()
def abs_(x: Operand) -> Tensor:
    value = tensor(x)
    if not value.dtype.is_int():
        return _function("abs", value)
    return made("function", [value], value.dtype, value.shape, text="abs") if value.dtype.is_int_signed() else value


@builtin()
def ceil(x: Operand) -> Tensor:
    return tensor(x) if tensors.dtype_of(x).is_int() else _function("ceil", x)


@builtin()
def relu(x: Operand) -> Tensor:
    return binary("maximum", x, 0)


@builtin()
def cdiv(x: Operand, div: Operand) -> Operand:
    if not isinstance(x, Tensor) and not isinstance(div, Tensor):
        return int(-(-x // div))
    if tensors.common_type(x, div).is_int():
        return tensors.floor_divide(binary("add", x, div - 1), div)
    return tensor(ceil(true_divide(x, div)), tensors.dtype_of(x))


@builtin()
def next_power_of_2(n: int) -> int:
    return 1 << (n.__index__() - 1).bit_length() if n else 0


@builtin()
def sigmoid(x: Tensor) -> Tensor:
    if not x.dtype.is_floating():
        raise ValueError(f"Expected dtype fp16, bf16 or fp32 for sigmoid, but got {x.dtype}")
    return tensor(true_divide(1, _function("exp", tensors.negate(tensor(x, tl.float32))) + 1), x.dtype)


@builtin("div_rn", "div_rz", "fast_dividef")
def fdiv(x: Operand, y: Operand, ieee_rounding: bool = False) -> Tensor:
    dtype = tensors.common_type(x, y)
    return tensor(true_divide(x, y), dtype if dtype.is_floating() else None)


@builtin("rcp_rn")
def reciprocal(x: Operand) -> Tensor:
    return fdiv(1, tensor(x))


@builtin("fma_rn")
def fma(x: Operand, y: Operand, z: Operand) -> Tensor:
    return binary("multiply", x, y) + z


@builtin()
def umulhi(x: Operand, y: Operand) -> Tensor:
    if not tensors.common_type(x, y).is_int():
        raise ValueError(f"Expected integers for umulhi, but got {tensors.common_type(x, y)}")
    return binary("multiply_high", x, y)


def _arithmetic(op: str) -> Callable[..., Tensor]:
    def apply(x: Operand, y: Operand, sanitize_overflow: bool = True) -> Tensor:
        return binary(op, x, y)

    return apply


for _name, _op in {"add": "add", "sub": "subtract", "mul": "multiply"}.items():
    BUILTINS[_name] = BUILTINS[f"{_name}_rn"] = _arithmetic(_op)
BUILTINS["where"] = where


@builtin()
def isnan(x: Tensor) -> Tensor:
    return binary("unequal", x, x)


@builtin()
def isinf(x: Tensor) -> Tensor:
    return binary("equal", abs_(x), math.inf)


@builtin("finitef")
def isfinited(x: Tensor) -> Tensor:
    return abs_(x) < math.inf


@builtin()
def float_as_int(x: Operand) -> Tensor:
    return cast(x, tl.int32, bitcast=True)


@builtin()
def float_as_uint(x: Operand) -> Tensor:
    return cast(x, tl.uint32, bitcast=True)


@builtin("uint_as_float")
def int_as_float(x: Operand) -> Tensor:
    return cast(x, tl.float32, bitcast=True)


@builtin()
def signbit(x: Tensor) -> Tensor:
    return float_as_int(tensor(x, tl.float32)) < 0


@builtin()
def ilogb(x: Tensor) -> Tensor:
    """In Triton-Ascend it keeps the type."""
    return _function("logb", x)


@builtin("scalbn")
def ldexp(x: Tensor, y: Operand) -> Tensor:
    return tensor(tensor(x, tl.float32) * _function("exp2", tensor(y, tl.float32)), x.dtype)


@builtin("fast_exp10f")
def exp10(x: Tensor) -> Tensor:
    return _function("pow", 10.0, x)


@builtin()
def llrint(x: Tensor) -> Tensor:
    return tensor(_function("rint", x), tl.int64)


@builtin()
def llround(x: Tensor) -> Tensor:
    return tensor(_function("round", x), tl.int64)


@builtin()
def nextafter(x: Operand, y: Operand) -> Tensor:
    start, goal = promoted(x, y)
    whole = tl.int32 if start.dtype.is_fp32() else tl.int16
    bits = cast(start, whole, bitcast=True)
    moved = cast(where(binary("equal", start < goal, start >= 0), bits + 1, bits - 1), start.dtype, bitcast=True)
    least = _function("copysign", cast(tensor(1, whole), start.dtype, bitcast=True), goal)
    stepped = where(binary("equal", start, goal), goal, where(binary("equal", start, 0), least, moved))
    return where(isnan(start) | isnan(goal), start + goal, stepped)

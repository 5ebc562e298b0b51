"""Python's operators and built-in functions, on constants and on run-time values."""

import ast
import functools
import operator
from collections.abc import Callable
from typing import Any

import triton.language as tl

from foothill._triton.language import hints, maths, tensors
from foothill._triton.language.builder import current
from foothill._triton.language.tensors import Tensor, binary, tensor


def _pair(on_constants: Callable[..., Any], op: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return on_constants, functools.partial(binary, op)


_BINARY: dict[type, tuple[Callable[..., Any], Callable[..., Any] | None]] = {
    ast.Add: _pair(operator.add, "add"),
    ast.Sub: _pair(operator.sub, "subtract"),
    ast.Mult: _pair(operator.mul, "multiply"),
    ast.Div: (operator.truediv, tensors.true_divide),
    ast.FloorDiv: (operator.floordiv, tensors.floor_divide),
    ast.Mod: _pair(operator.mod, "remainder"),
    ast.Pow: (operator.pow, None),
    ast.LShift: _pair(operator.lshift, "shift_left"),
    ast.RShift: _pair(operator.rshift, "shift_right"),
    ast.BitAnd: _pair(operator.and_, "bit_and"),
    ast.BitOr: _pair(operator.or_, "bit_or"),
    ast.BitXor: _pair(operator.xor, "bit_xor"),
    ast.Eq: _pair(operator.eq, "equal"),
    ast.NotEq: _pair(operator.ne, "unequal"),
    ast.Lt: _pair(operator.lt, "less"),
    ast.LtE: _pair(operator.le, "at_most"),
    ast.Gt: _pair(operator.gt, "greater"),
    ast.GtE: _pair(operator.ge, "at_least"),
    ast.In: (lambda item, container: item in container, None),
    ast.NotIn: (lambda item, container: item not in container, None),
}


def plain(value: Any) -> Any:
    """Without Triton's wrappers of constants."""
    if isinstance(value, tl.constexpr):
        return plain(value.value)
    if type(value) in (list, tuple) or type(value) is getattr(tl, "tuple", None):
        return tuple(map(plain, value))
    return value


def on_two(op: ast.AST, a: Any, b: Any) -> Any:
    if isinstance(op, ast.Is | ast.IsNot):
        return (a is b or (isinstance(a, tl.dtype) and a == b)) == isinstance(op, ast.Is)
    on_constants, on_tensors = _BINARY.get(type(op), (None, None))
    is_run_time = isinstance(a, Tensor) or isinstance(b, Tensor)
    function = on_tensors if is_run_time else on_constants
    if function is None:
        raise TypeError(f"Triton has no operator {type(op).__name__} for {'tensors' if is_run_time else 'constants'}")
    if is_run_time and isinstance(op, ast.Eq | ast.NotEq) and (a is None or b is None):
        return isinstance(op, ast.NotEq)
    if is_run_time and isinstance(op, ast.cmpop):  # here a literal keeps its own type
        return function(tensor(a), tensor(b))
    return function(a, b)


def on_one(op: ast.unaryop, value: Any) -> Any:
    if isinstance(op, ast.UAdd):
        return value
    if not isinstance(value, Tensor):
        return not value if isinstance(op, ast.Not) else -value if isinstance(op, ast.USub) else ~value
    if isinstance(op, ast.USub):
        return tensors.negate(value)
    if isinstance(op, ast.Not) and value.dtype.is_int() and not value.dtype.is_bool():
        current().doubts[current().place] = (
            "Triton-Ascend's `not` of an integer inverts its bits, so `not 1` is true; write `== 0`"
        )
    return tensors.invert(value)


def logical_and(a: Any, b: Any) -> Tensor:
    return _flags(a) & _flags(b)


def logical_or(a: Any, b: Any) -> Tensor:
    return _flags(a) | _flags(b)


def _flags(value: Any) -> Tensor:
    flags = tensor(value, tl.int1)
    return Tensor(flags.id, flags.dtype, flags.shape)


def _extreme(on_constants: Callable[..., Any], on_tensors: Callable[..., Tensor]) -> Callable[..., Any]:
    def apply(*values: Any, **options: Any) -> Any:
        if not any(isinstance(value, Tensor) for value in values):
            return on_constants(*values)
        return functools.reduce(functools.partial(on_tensors, **options), values)

    return apply


def _is_instance(value: Any, kinds: Any) -> bool:
    listed = kinds if isinstance(kinds, tuple) else (kinds,)
    return tl.tensor in listed if isinstance(value, Tensor) else tl.constexpr in listed or isinstance(value, listed)


PYTHONS: dict[str, Any] = {
    **{function.__name__: function for function in (len, list, tuple, range, float, int, bool, abs, getattr, hasattr)},
    "isinstance": _is_instance,
    "print": hints.device_print,
    "min": _extreme(min, maths.minimum),
    "max": _extreme(max, maths.maximum),
}

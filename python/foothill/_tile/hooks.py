"""Python's logic, extended to run-time integers. source.py rewrites expressions into these calls."""

import functools
import operator
from collections.abc import Callable
from typing import Any

from foothill._install.owners import here
from foothill._tile import branches, control
from foothill._tile.builder import current
from foothill._tile.containers import Unsettled
from foothill._tile.errors import mistake
from foothill._tile.scalars import Scalar, is_symbolic, scalar

Later = Callable[[], Any]


def _joined(operands: tuple[Later, ...], settles: bool, join: Callable[[Any, Any], Any]) -> Any:
    """An operand whose truth is `settles` decides the whole."""
    unknown = None
    for operand in operands:
        value = operand()
        if is_symbolic(value):
            unknown = value if unknown is None else join(unknown, value)
        elif (operand is operands[-1] and unknown is None) or bool(value) == settles:
            return value
    return unknown


def both(*operands: Later) -> Any:
    return _joined(operands, False, operator.and_)


def either(*operands: Later) -> Any:
    return _joined(operands, True, operator.or_)


def negate(value: Any) -> Any:
    return ~value if is_symbolic(value) else not value


def _contains(item: Any, container: Any) -> Any:
    if not is_symbolic(item):
        return item in container
    return functools.reduce(operator.or_, [item == each for each in container], scalar(0))


_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "Eq": operator.eq,
    "NotEq": operator.ne,
    "Lt": operator.lt,
    "LtE": operator.le,
    "Gt": operator.gt,
    "GtE": operator.ge,
    "Is": operator.is_,
    "IsNot": operator.is_not,
    "In": _contains,
    "NotIn": lambda item, container: negate(_contains(item, container)),
}


def compare(names: str, *operands: Later) -> Any:
    values = [operands[0]()]

    def step(name: str, operand: Later) -> Any:
        values.append(operand())
        return _COMPARISONS[name](*values[-2:])

    return both(*(functools.partial(step, *pair) for pair in zip(names.split(), operands[1:], strict=True)))


def choose(condition: Any, then: Later, otherwise: Later) -> Any:
    if not is_symbolic(condition):
        return then() if condition else otherwise()
    (chosen,) = (branches.branch(condition, [lambda: {"": then()}, lambda: {"": otherwise()}], here()) or {}).values()
    if isinstance(chosen, Unsettled):
        raise mistake(TypeError, f"this expression {chosen.reason}")
    return chosen


def tested(condition: Any) -> Any:
    return condition if is_symbolic(condition) else bool(condition)


def iterated(items: Any, unpacked: bool) -> Any:
    if not isinstance(items, control.Range):
        return iter(items)
    if unpacked and not items.grouped:
        raise mistake(TypeError, "pypto.loop gives only an index; it is pypto.loop_unroll that gives (index, count)")
    return items


def asserted(condition: Any) -> Any:
    if not is_symbolic(condition):
        return condition
    current().emit("assert", scalars=[condition])
    return True


def _extreme(builtin: Callable[..., Any], method: Callable[[Scalar, Any], Scalar]) -> Callable[..., Any]:
    def apply(*arguments: Any, **keywords: Any) -> Any:
        values = list(arguments[0]) if len(arguments) == 1 else arguments
        if keywords or not any(isinstance(value, Scalar) for value in values):
            return builtin(values, **keywords)
        return functools.reduce(method, map(scalar, values))

    return apply


BUILTINS: dict[object, Callable[..., Any]] = {min: _extreme(min, Scalar.min), max: _extreme(max, Scalar.max)}

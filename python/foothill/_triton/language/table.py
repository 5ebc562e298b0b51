"""The language's names. Triton's own objects serve only to look them up."""

from collections.abc import Callable
from typing import Any, TypeVar

from foothill._triton.language.tensors import Tensor

Function = TypeVar("Function", bound=Callable[..., Any])

BUILTINS: dict[str, Callable[..., Any]] = {}
LIBDEVICE: dict[str, Callable[..., Any]] = {}  # those that mean something else there


def builtin(*aliases: str) -> Callable[[Function], Function]:
    """A trailing underscore is not part of the name."""

    def register(function: Function) -> Function:
        BUILTINS.update(dict.fromkeys((function.__name__.rstrip("_"), *aliases), function))
        return function

    return register


def is_tritons(value: object) -> bool:
    return callable(value) and str(getattr(value, "__module__", "")).partition(".")[0] == "triton"


def meaning_of(value: Any) -> Callable[..., Any] | None:
    if not is_tritons(value) or hasattr(value, "__self__"):
        return None
    name = getattr(value, "__name__", "")
    return (LIBDEVICE.get(name) if "libdevice" in value.__module__ else None) or BUILTINS.get(name)


def constant_integer(value: object, what: str) -> int:
    if not isinstance(value, int):
        known = f"a run-time {value}" if isinstance(value, Tensor) else repr(value)
        raise TypeError(f"{what} must be an integer of type tl.constexpr, not {known}")
    return value


def integers(values: Any, what: str) -> tuple[int, ...]:
    """Given one by one, or as one sequence."""
    listed = values if isinstance(values, list | tuple) else [values]
    if len(listed) == 1 and isinstance(listed[0], list | tuple):
        listed = listed[0]
    return tuple(constant_integer(value, what) for value in listed)


def axis_of(axis: object, rank: int) -> int:
    if not -rank <= (number := constant_integer(axis, "an axis")) < rank:
        raise ValueError(f"invalid axis {axis} for a block of {rank} axes")
    return number % rank

"""Values that pass through a run-time loop or branch. Each keeps one type and shape."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

from foothill._triton.language.memory import Window
from foothill._triton.language.tensors import Tensor, tensor


def _parts(value: Any) -> tuple[Any, ...] | None:
    if isinstance(value, Window):
        return value.base, value.shape, value.strides, value.offsets
    return value if isinstance(value, tuple) else None


def _rebuilt(model: Any, parts: list[Any]) -> Any:
    if isinstance(model, Window):
        return dataclasses.replace(model, base=parts[0], shape=parts[1], strides=parts[2], offsets=parts[3])
    return type(model)(*parts) if hasattr(model, "_fields") else tuple(parts)


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    for part in _parts(value) or ():
        yield from tensors_in(part)


def mapped(value: Any, change: Callable[[Tensor], Tensor]) -> Any:
    parts = _parts(value)
    if parts is None:
        return change(value) if isinstance(value, Tensor) else value
    return _rebuilt(value, [mapped(part, change) for part in parts])


def _described(value: Any) -> str:
    return (
        str(value)
        if isinstance(value, Tensor)
        else type(value).__name__
        if _parts(value)
        else f"the constant {value!r}"
    )


def paired(name: str, first: Any, second: Any, join: Callable[[Any, Any], Any]) -> Any:
    """The one value that stands for both. `join` gets each two tensors or numbers that differ."""
    if first is second:
        return first
    ours, theirs = _parts(first), _parts(second)
    if ours is not None and theirs is not None and len(ours) == len(theirs):
        if getattr(first, "block_shape", None) == getattr(second, "block_shape", None):
            return _rebuilt(first, [paired(name, a, b, join) for a, b in zip(ours, theirs, strict=True)])
    elif all(isinstance(each, Tensor | int | float) for each in (first, second)):
        is_same = not isinstance(first, Tensor) and not isinstance(second, Tensor) and repr(first) == repr(second)
        return first if is_same else join(first, second)
    elif type(first) is type(second) and first == second:
        return first
    raise mismatch(name, first, second)


def mismatch(name: str, first: Any, second: Any) -> TypeError:
    both = f"{_described(first)} on one path and {_described(second)} on another"
    return TypeError(f"{name} is {both}; it must keep one type and shape")


def is_alike(first: Tensor, second: Tensor) -> bool:
    return bool(first.dtype == second.dtype) and first.shape == second.shape


def assigned(value: Any) -> Any:
    """`x = 0` makes a scalar, not a constant."""
    return tensor(value) if isinstance(value, int | float) else value

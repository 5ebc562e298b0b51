"""Carries a kernel's constant arguments out of code that torch.compile traces.

Only plain values get out whole: an object made during the trace has no fields yet, and a number may be symbolic.
So the trace takes each argument apart, which also makes it compile again when a part changes.
"""

import dataclasses
import enum
import types
from typing import Any

import torch

from foothill._hooks.dynamo import computed_once

Parts = tuple[Any, Any]  # a type and its contents, or None and a plain value

# These are tuples because torch 2.9 cannot trace a union of types.
_WHOLE = (enum.Enum, type, types.FunctionType, types.ModuleType, torch.Tensor)
_NUMBERS = (int, float)
_SEQUENCES = (list, tuple)
_LISTS_ATTRIBUTES = torch.__version__ >= "2.13"  # even of an object that was made during the trace


@computed_once
def _declared_fields(kind: type) -> tuple[str, ...]:
    if dataclasses.is_dataclass(kind) and not _LISTS_ATTRIBUTES:
        return tuple(field.name for field in dataclasses.fields(kind))
    return tuple(name for base in kind.__mro__ for name in getattr(base, "__slots__", ()) if not name.startswith("__"))


def take_apart(value: Any) -> Parts | None:
    """None if this torch cannot look into all of it."""
    try:
        return _parts_of(value)
    except NotImplementedError:
        return None


def _parts_of(value: Any) -> Parts:
    from torch.fx.experimental.symbolic_shapes import guard_scalar  # slow to import without the compiler

    kind = type(value)
    if isinstance(value, _WHOLE):
        return None, value
    if isinstance(value, _NUMBERS):
        return None, guard_scalar(value)
    if isinstance(value, _SEQUENCES):
        return kind, [_parts_of(each) for each in value]
    if isinstance(value, dict):
        return kind, {name: _parts_of(each) for name, each in value.items()}
    names = _declared_fields(kind)
    if hasattr(value, "__dict__"):
        if _LISTS_ATTRIBUTES:
            names += tuple(value.__dict__)
        elif not names:
            raise NotImplementedError
    return (kind, {name: _parts_of(getattr(value, name)) for name in names}) if names else (None, value)


def put_together(parts: Parts) -> Any:
    kind, contents = parts
    if kind is None:
        return contents
    if isinstance(contents, list):
        items = map(put_together, contents)
        return kind._make(items) if hasattr(kind, "_make") else kind(items)
    fields = {name: put_together(each) for name, each in contents.items()}
    if issubclass(kind, dict):
        return kind(fields)
    value = object.__new__(kind)
    for name, each in fields.items():
        object.__setattr__(value, name, each)  # it may be frozen
    return value

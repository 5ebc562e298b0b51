"""Takes containers apart, so that loops and branches treat `state[0]` and `self.total` as they treat a plain name."""

import copy
import dataclasses
import types
from typing import Any

from foothill._tile.builder import Value
from foothill._tile.scalars import is_symbolic

Names = dict[str, Any]

_DEEPEST = 4


@dataclasses.dataclass
class Unsettled:
    """What a name holds after the sides of a run-time branch gave it values that no register or variable can join."""

    reason: str


@dataclasses.dataclass(eq=False)
class Shell:
    """Stands for a container, whose items have names of their own."""

    container: Any
    keys: dict[str, Any]  # by the item's name

    def __repr__(self) -> str:
        return f"a {type(self.container).__name__} of {len(self.keys)}"

    def is_like(self, other: "Shell") -> bool:
        return type(self.container) is type(other.container) and self.keys.keys() == other.keys.keys()

    def copied(self) -> "Shell":
        return Shell(copy.copy(self.container), self.keys)


def _items(value: Any) -> dict[Any, Any]:
    if isinstance(value, (list, tuple)):
        return dict(enumerate(value))
    if isinstance(value, dict):
        return value
    return {} if isinstance(value, (Value, type, types.ModuleType)) else getattr(value, "__dict__", {})


def holds_run_time_values(container: object, depth: int = _DEEPEST) -> bool:
    return depth > 0 and any(
        isinstance(item, Value) or is_symbolic(item) or holds_run_time_values(item, depth - 1)
        for item in _items(container).values()
    )


def flatten(names: Names, depth: int = _DEEPEST) -> Names:
    """Dicts and objects that hold only constants stay whole."""
    flat = dict(names)
    for name, value in names.items():
        if holds_run_time_values(value, depth) or (depth and isinstance(value, (list, tuple))):
            items, indexed = _items(value), isinstance(value, (list, tuple, dict))
            keys = {f"{name}[{key!r}]" if indexed else f"{name}.{key}": key for key in items}
            flat |= {name: Shell(value, keys)} | flatten({own: items[keys[own]] for own in keys}, depth - 1)
    return flat


def _filled(flat: Names, name: str) -> Any:
    if not isinstance(shell := flat[name], Shell):
        return shell
    container, held = shell.container, _items(shell.container)
    items = {key: _filled(flat, own) for own, key in shell.keys.items()}
    if unsettled := [item for item in items.values() if isinstance(item, Unsettled)]:
        return unsettled[0]
    changed = {key: item for key, item in items.items() if key not in held or held[key] is not item}
    if isinstance(container, tuple):
        return getattr(container, "_make", tuple)(items.values()) if changed else container
    if isinstance(container, list):
        container[: len(items)] = items.values()
    else:
        held.update(changed)
    return container


def unflatten(flat: Names) -> Names:
    """Mutable containers are filled in place, as others may refer to them."""
    return {name: _filled(flat, name) for name in flat if "[" not in name and "." not in name}

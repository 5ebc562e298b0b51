"""Replacing PyTorch's names, and finding the program's own that still hold what was replaced."""

from collections.abc import Callable
from typing import Any

from foothill._device import pitfalls
from foothill._install import owners
from foothill._transfer.arguments import Function


class Patches:
    def __init__(self) -> None:
        self._replaced: dict[int, tuple[object, object, str]] = {}  # by the old value's id: it, its owner and name

    def set(self, owner: object, **values: object) -> None:
        for name, value in values.items():
            if callable(old := getattr(owner, name, None)) and old is not value:
                self._replaced.setdefault(id(old), (old, owner, name))
            setattr(owner, name, value)

    def wrap(self, owner: object, names: str, wrapper: Callable[[Function], Any]) -> None:
        """Those of the names that this release of torch has."""
        self.set(owner, **{name: wrapper(getattr(owner, name)) for name in names.split() if hasattr(owner, name)})

    def note_earlier_imports(self) -> None:
        for module in owners.users_modules():
            for alias, value in list(vars(module).items()):
                if replaced := self._replaced.get(id(value)):
                    _, owner, name = replaced
                    pitfalls.note("imported-too-early", name, f"{alias}, in {module.__name__}")
                    if pitfalls.KEEPS_GOING:
                        setattr(module, alias, getattr(owner, name))

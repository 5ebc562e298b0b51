"""Checked access to the keys of a config."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from foothill._io.errors import InputError

MAX_SIZE = 1 << 20


class Keys:
    """Each getter takes the names that families give one thing, and reads the first that has a value."""

    def __init__(self, path: Path, given: Mapping[str, Any], defaults: Mapping[str, Any]) -> None:
        self._path = path
        self._given = given
        self._defaults = defaults

    def error(self, problem: str) -> InputError:
        return InputError(f"{self._path}: {problem}")

    def changed(self, changes: Mapping[str, Any]) -> "Keys":
        return Keys(self._path, {**self._given, **changes}, self._defaults)

    def part(self, name: str, defaults: Mapping[str, Any] | None = None) -> "Keys":
        """Those of an object within, which may be absent."""
        given = self.get(name) or {}
        if not isinstance(given, dict):
            raise self.error(f"{name} must be an object")
        return self.other(given, defaults)

    def other(self, given: Mapping[str, Any], defaults: Mapping[str, Any] | None = None) -> "Keys":
        """Other keys of the same file."""
        return Keys(self._path, given, defaults or {})

    def _first(self, names: tuple[str, ...]) -> tuple[str, Any]:
        for name in names:
            if self._given.get(name) is not None:
                return name, self._given[name]
        for name in names:
            if name not in self._given and name in self._defaults:  # an explicit null turns a default off
                return name, self._defaults[name]
        return names[0], None

    def get(self, *names: str) -> Any:
        return self._first(names)[1]

    def size(self, *names: str, otherwise: int | None = None, least: int = 1, most: int = MAX_SIZE) -> int:
        name, value = self._first(names)
        if value is None:
            if otherwise is None:
                raise self.error(f"{name} is missing")
            return otherwise
        if isinstance(value, bool) or not isinstance(value, int | float) or not least <= value <= most or value % 1:
            raise self.error(f"{name} must be a whole number from {least} to {most:,}, but is {repr(value)[:40]}")
        return int(value)

    def count(self, *names: str) -> int:
        """A size that may be 0 or absent."""
        return self.size(*names, otherwise=0, least=0, most=1 << 40 if "window" in names[0] else MAX_SIZE)

    def flag(self, *names: str) -> bool:
        name, value = self._first(names)
        if value not in (None, True, False):
            raise self.error(f"{name} must be true or false, but is {repr(value)[:40]}")
        return bool(value)

    def items(self, name: str, length: int | None = None) -> list[Any] | None:
        value = self.get(name)
        if value is not None and (not isinstance(value, list) or len(value) < (length or 0)):
            raise self.error(
                f"{name} must be a list" + (f" with an entry for each of {length} layers" if length else "")
            )
        return value

    def each(self, name: str, layers: int) -> list[int | str]:
        """A list with a number or a word for each layer."""
        entries = (self.items(name, layers) or [])[:layers]
        if not all(isinstance(entry, int | str) for entry in entries):
            raise self.error(f"{name} must have a whole number or a word for each layer")
        return entries

"""Findings that a project has chosen to live with: [[tool.foothill.suppress]] in pyproject.toml."""

import dataclasses
import difflib
import fnmatch
import os
from collections.abc import Iterable
from pathlib import Path

import pydantic

from foothill import _core
from foothill._io import reading
from foothill._report.finding import Finding, Place

_ANY_RACE = "race"


class _Entry(pydantic.BaseModel, extra="forbid"):
    kind: str = "*"
    file: str | None = None  # a pattern, from the folder of pyproject.toml
    line: pydantic.PositiveInt | None = None
    reason: str = ""

    @pydantic.model_validator(mode="after")
    def _makes_sense(self) -> "_Entry":
        kinds = [_ANY_RACE, *(rule.id for rule in _core.rules())]
        if self.kind != "*" and self.kind not in kinds:
            nearest = difflib.get_close_matches(self.kind, kinds, n=1, cutoff=0)[0]
            raise ValueError(f"no finding has the kind {self.kind!r}; the nearest is {nearest!r}")
        if self.file is None and (self.kind == "*" or self.line is not None):
            raise ValueError("give a kind or a file; a line needs a file")
        return self


class _Table(pydantic.BaseModel, extra="forbid"):
    suppress: list[_Entry] = []


@dataclasses.dataclass(frozen=True)
class Suppressions:
    root: Path = Path()
    entries: tuple[_Entry, ...] = ()

    @staticmethod
    def find(starts: Iterable[Path]) -> "Suppressions":
        """From the nearest pyproject.toml above the first of these folders that has one."""
        for folder in (folder for start in starts for folder in (start.resolve(), *start.resolve().parents)):
            if (path := folder / "pyproject.toml").is_file():
                tools = reading.read_toml(path).get("tool")
                table = tools.get("foothill", {}) if isinstance(tools, dict) else {}
                return Suppressions(folder, tuple(reading.validate(_Table, table, f"{path}: tool.foothill").suppress))
        return Suppressions()

    def covers(self, finding: Finding) -> bool:
        kinds = ("*", finding.kind, _ANY_RACE if finding.is_race else None)
        return any(
            entry.kind in kinds and self._at(entry, place) for entry in self.entries for place in finding.culprits
        )

    def _at(self, entry: _Entry, place: Place) -> bool:
        if entry.file is None:
            return True
        file, line = place.key
        pattern = os.path.normpath(entry.file.replace("\\", "/"))
        real = os.path.realpath(file)
        matches = any(
            path == pattern or fnmatch.fnmatchcase(path, pattern) or path.startswith(pattern + os.sep)
            for path in (os.path.relpath(real, self.root), real)
        )
        return matches and entry.line in (None, line)

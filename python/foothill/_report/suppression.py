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
from foothill._io.reading import Json
from foothill._report import races

_ANY_RACE = "race"


class _Entry(pydantic.BaseModel, extra="forbid"):
    kind: str = "*"
    file: str | None = None  # a pattern, from the folder of pyproject.toml
    line: pydantic.PositiveInt | None = None
    reason: str = ""

    @pydantic.model_validator(mode="after")
    def _makes_sense(self) -> "_Entry":
        kinds = [_ANY_RACE, *races.KINDS, *_core.rule_ids()]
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

    def covers(self, finding: Json) -> bool:
        is_race = "first" in finding
        places = [finding["first"], finding["second"]] if is_race else [finding]
        kinds = ("*", finding["kind"], _ANY_RACE if is_race else None)
        return any(entry.kind in kinds and any(self._at(entry, place) for place in places) for entry in self.entries)

    def _at(self, entry: _Entry, place: Json) -> bool:
        if entry.file is None:
            return True
        pattern = os.path.normpath(entry.file.replace("\\", "/"))
        real = os.path.realpath(place["file"])
        matches = any(
            file == pattern or fnmatch.fnmatchcase(file, pattern) or file.startswith(pattern + os.sep)
            for file in (os.path.relpath(real, self.root), real)
        )
        return matches and entry.line in (None, place["line"])

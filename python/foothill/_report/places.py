"""Lines of source code."""

import dataclasses
import functools
import linecache
import os
import re

from foothill._io import secrets
from foothill._io.reading import Json
from foothill._processes import cells

_masked = functools.lru_cache(maxsize=1 << 16)(secrets.in_code)


def source_line(file: str, line: int) -> str:
    return _masked(linecache.getline(file, line))


@dataclasses.dataclass(frozen=True)
class Frame:
    site: int
    caller: int
    file: str
    line: int
    function: str

    @property
    def key(self) -> tuple[str, int]:
        return self.file, self.line

    @property
    def source(self) -> str:
        return source_line(self.file, self.line).strip()

    def place(self) -> Json:
        return {"file": self.file, "line": self.line, "source": self.source}


NOWHERE = Frame(0, 0, "<unknown>", 0, "")


def place_at(file: str, line: int) -> Json:
    """Of a line that is on no recorded stack."""
    return Frame(0, 0, file, line, "").place()


def where(place: Json) -> str:
    """file:line, as short as it can be made from the working folder."""
    file = cells.title(place["file"]) or place["file"]
    if os.path.isabs(file) and not os.path.relpath(file).startswith(os.pardir):
        file = os.path.relpath(file)
    return f"{re.split(r'(?:site|dist)-packages/', file)[-1]}:{place['line']}"

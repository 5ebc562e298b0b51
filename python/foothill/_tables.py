"""The one reader of CSV files, as programs write them and as people save them."""

import collections
import contextlib
import csv
import functools
import io
import itertools
import math
import os
import re
from collections.abc import Iterable, Iterator

from foothill import _files
from foothill._errors import InputError

MAX_BYTES = 2 << 30
_MAX_LINE = 1 << 20  # characters
_HEAD_LINES = 1000  # kept to tell the decimal mark by
_TITLE_LINES = 50  # that may stand above the header
_SEPARATORS = ",;\t|"
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # a fraction, or thousands
_GROUPED = {mark: re.compile(rf"[+-]?\d{{1,3}}([{other}]\d{{3}})+([{mark}]\d*)?") for mark, other in (".,", ",.")}


@functools.lru_cache(maxsize=1024)
def key(name: str) -> str:
    """A column's name without what people vary: case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.lower().replace("µ", "u").replace("μ", "u"))


class Table:
    """A header, and rows that can be read once. Columns are found by any spelling of their names."""

    def __init__(self, path: str, lines: Iterator[str], marks: Iterable[str]) -> None:
        self.path = path
        head = list(itertools.islice(lines, _HEAD_LINES))
        if head and head[0].startswith(_files.LFS_POINTER):
            raise InputError(f"{path}: line 1: this is a Git LFS pointer, not the data; run `git lfs pull`")
        self.header_line, self._separator, self.names = self._find_header(head, list(marks))
        self._head = head[self.header_line :]
        self._lines = itertools.chain(self._head, lines)
        self._keys = [key(name) for name in self.names]
        self._marks: dict[int, str] = {}

    def _find_header(self, head: list[str], marks: list[str]) -> tuple[int, str, list[str]]:
        wanted = {key(mark) for mark in marks}
        best: tuple[int, str, list[str]] | None = None
        most = 0
        for (line, text), separator in itertools.product(enumerate(head[:_TITLE_LINES], 1), _SEPARATORS):
            with contextlib.suppress(csv.Error):
                names = [name.strip() for name in next(csv.reader([text], delimiter=separator), [])]
                if (found := len(wanted.intersection(map(key.__wrapped__, names[:500])))) > most:
                    best, most = (line, separator, names), found
        if best is None:
            what = (
                "no header names any of " + ", ".join(marks[:6]) if any(map(str.strip, head)) else "the file is empty"
            )
            raise InputError(f"{self.path}: line 1: {what}")
        while not best[2][-1]:
            best[2].pop()
        return best

    def error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self.path}: line {line}: {problem}")

    def find(self, *names: str) -> int | None:
        """The column of the first of these names that the header has."""
        for name in names:
            if self._keys.count(key(name)) > 1:
                raise self.error(self.header_line, f"there are two columns named {name!r}")
            if key(name) in self._keys:
                return self._keys.index(key(name))
        return None

    def require(self, *names: str) -> int:
        column = self.find(*names)
        if column is None:
            raise self.error(self.header_line, f"there is no column {' or '.join(map(repr, names))}")
        return column

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not blank, with its line. Cells are not stripped."""
        reader = csv.reader(self._lines, delimiter=self._separator, skipinitialspace=True)
        width = len(self.names)
        try:
            for cells in reader:
                line = self.header_line + reader.line_num
                if not any(map(str.strip, cells)):
                    continue
                if len(cells) < width:
                    raise self.error(line, f"the row is cut off: it has {len(cells)} of the header's {width} cells")
                if len(cells) > width and any(map(str.strip, cells[width:])):
                    raise self.error(line, f"the row has {len(cells)} cells, but the header has {width}")
                yield line, cells
        except csv.Error as error:
            raise self.error(self.header_line + reader.line_num, str(error)) from None

    def _decimal_mark(self, column: int) -> str:
        """As the column's other numbers show it, else the other columns'. With no sign, a point is a point."""
        if column not in self._marks:
            own: collections.Counter[str] = collections.Counter()
            others: collections.Counter[str] = collections.Counter()
            with contextlib.suppress(csv.Error):
                for cells in csv.reader(self._head, delimiter=self._separator):
                    for place, (name, cell) in enumerate(zip(self._keys, cells, strict=False)):
                        if "shape" not in name:  # which are lists, with commas
                            (own if place == column else others).update(_sure_mark(cell.strip()))
            usual = "," if self._separator == ";" and not any("." in line for line in self._head) else "."
            self._marks[column] = next((mark for mark, _ in (own or others).most_common(1)), usual)
        return self._marks[column]

    def number(self, line: int, cells: list[str], column: int) -> float:
        text = cells[column]
        try:
            if self._separator != ";" or "." not in text:
                value = float(text)
                if math.isfinite(value):
                    return value
        except ValueError:
            pass
        text = re.sub(r"(?<=\d)[\s'](?=\d{3})", "", text.strip())
        if _AMBIGUOUS.fullmatch(text):
            mark = self._decimal_mark(column)
        else:
            last = text[max(text.rfind("."), text.rfind(",")) :][:1]
            mark = "," if (last == ",") == (text.count(last) == 1) and last in ".," else "."
        if _GROUPED[mark].fullmatch(text):
            text = text.replace("." if mark == "," else ",", "")
        with contextlib.suppress(ValueError):
            if math.isfinite(value := float(text.replace(mark, "."))):
                return value
        raise self.error(line, f"{self.names[column]}: {cells[column].strip()[:40]!r} is not a number")

    def whole(self, line: int, cells: list[str], column: int) -> int:
        text = cells[column].strip()
        value = float(re.sub("[.,]", "", text)) if _is_thousands(text) else self.number(line, cells, column)
        if not value.is_integer():
            raise self.error(line, f"{self.names[column]}: {text[:40]!r} is not a whole number")
        return int(value)


def _sure_mark(text: str) -> str:
    """The decimal mark of a number that can be read only one way, or nothing."""
    found = re.fullmatch(r"[+-]?[\d.,]*([.,])\d+", text) if len(text) < 40 else None
    return found[1] if found and not _AMBIGUOUS.fullmatch(text) and text.count(found[1]) == 1 else ""


def _is_thousands(text: str) -> bool:
    """In a count, 1,234 and 1.234 can mean only one thing; 1.000 could also be a one."""
    return _AMBIGUOUS.fullmatch(text) is not None and not text.endswith(".000")


def _lines_of(path: str, file: io.TextIOWrapper, limit_bytes: int) -> Iterator[str]:
    size = 0
    for line, text in enumerate(iter(functools.partial(file.readline, _MAX_LINE), ""), 1):
        size += len(text)
        if size > limit_bytes:
            raise _files.too_large(path, limit_bytes)
        if len(text) == _MAX_LINE or "\0" in text:
            raise InputError(f"{path}: line {line}: this is not CSV text; a workbook must be saved as CSV first")
        if text[-1] not in "\r\n" and text.count('"') % 2:
            raise InputError(f"{path}: line {line}: the row is cut off inside a quoted cell")
        yield text


@contextlib.contextmanager
def read(path: str | os.PathLike[str], marks: Iterable[str], limit_bytes: int = MAX_BYTES) -> Iterator[Table]:
    """`marks` are names of columns to tell the header and the separator by."""
    name = os.fspath(path)
    try:
        with open(name, "rb") as raw:
            if os.fstat(raw.fileno()).st_size > limit_bytes:
                raise _files.too_large(name, limit_bytes)
            # Only names can be outside ASCII, so a file in a legacy encoding still gives the right figures.
            file = io.TextIOWrapper(raw, _files.encoding_of(raw.peek(2)), errors="replace", newline="")
            yield Table(name, _lines_of(name, file, limit_bytes), marks)
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from None
    except UnicodeError:
        raise InputError(f"{name}: line 1: this is not CSV text") from None

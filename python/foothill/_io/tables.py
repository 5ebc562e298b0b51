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
import unicodedata
from collections.abc import Iterable, Iterator

from foothill._io import reading
from foothill._io.errors import InputError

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
        self.header_line, self._separator, self.names = self._find_header(head, list(marks))
        self._head = head[self.header_line :]
        self._lines = itertools.chain(self._head, lines)
        self._keys = [key(name) for name in self.names]
        self._marks: dict[int, str | None] = {}
        self._found: set[int] = set()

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
            what = "no header names any of " + ", ".join(marks[:6])
            if not any(map(str.strip, head)):
                what = "the file is empty"
            elif any(re.match(r'\s*(\[\s*)?\{\s*("|$)', text) for text in head[:_TITLE_LINES]):
                what = "there is other text before the JSON, such as a comment or a fence; remove it"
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
                self._found.add(column := self._keys.index(key(name)))
                return column
        return None

    def unasked(self) -> list[int]:
        """The columns that `find` has not given."""
        return [column for column, name in enumerate(self.names) if name and column not in self._found]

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
                    if cells == ["```"]:  # the table was pasted from Markdown
                        continue
                    raise self.error(line, f"the row is cut off: it has {len(cells)} of the header's {width} cells")
                if len(cells) > width and any(map(str.strip, cells[width:])):
                    raise self.error(line, f"the row has {len(cells)} cells, but the header has {width}")
                yield line, cells
        except csv.Error as error:
            raise self.error(self.header_line + reader.line_num, str(error)) from None

    def _decimal_mark(self, column: int) -> str | None:
        """As the column's other numbers show it, else the other columns', else the way that the file is written."""
        if column not in self._marks:
            own: collections.Counter[str] = collections.Counter()
            others: collections.Counter[str] = collections.Counter()
            has_whole = False
            with contextlib.suppress(csv.Error):
                for cells in csv.reader(self._head, delimiter=self._separator):
                    has_whole |= "".join(cells[column : column + 1]).strip().isdecimal()
                    for place, (name, cell) in enumerate(zip(self._keys, cells, strict=False)):
                        if "shape" not in name:  # which are lists, with commas
                            (own if place == column else others).update(_sure_mark(cell.strip()))
            has_points = any("." in line for line in self._head)
            # Beside whole numbers 1.250 may well be one too; in a column of nothing else, it is a fraction.
            usual = "." if self._separator == "," else None if has_whole else "." if has_points else ","
            self._marks[column] = next((mark for mark, _ in (own or others).most_common(1)), usual)
        return self._marks[column]

    def number(self, line: int, cells: list[str], column: int, is_count: bool = False) -> float:
        text = cells[column]
        try:
            value = float(text)
            if math.isfinite(value) and (text.rstrip()[-4:-3] != "." or self._decimal_mark(column) == "."):
                return value
        except ValueError:
            pass
        text = re.sub(r"(?<=\d)[\s'](?=\d{3})", "", unicodedata.normalize("NFKC", text).strip())
        if not _AMBIGUOUS.fullmatch(text):
            last = text[max(text.rfind("."), text.rfind(",")) :][:1]
            mark = "," if (last == ",") == (text.count(last) == 1) and last in ".," else "."
        elif known := self._decimal_mark(column):
            mark = known
        elif is_count and not text.endswith("000"):
            mark = "," if "." in text else "."
        else:
            problem = f"{text!r} could be a fraction or thousands; save the numbers without separators of thousands"
            raise self.error(line, f"{self.names[column]}: {problem}")
        if _GROUPED[mark].fullmatch(text):
            text = text.replace("." if mark == "," else ",", "")
        with contextlib.suppress(ValueError):
            if math.isfinite(value := float(text.replace(mark, "."))):
                return value
        raise self.error(line, f"{self.names[column]}: {cells[column].strip()[:40]!r} is not a number")

    def whole(self, line: int, cells: list[str], column: int) -> int:
        text = cells[column].strip()
        value = self.number(line, cells, column, is_count=True)
        if not value.is_integer():
            raise self.error(line, f"{self.names[column]}: {text[:40]!r} is not a whole number")
        return int(value)


def _sure_mark(text: str) -> str:
    """The decimal mark of a number that can be read only one way, or nothing."""
    found = re.fullmatch(r"[+-]?[\d.,]*([.,])\d+", text) if len(text) < 40 else None
    return found[1] if found and not _AMBIGUOUS.fullmatch(text) and text.count(found[1]) == 1 else ""


def _lines_of(path: str, pieces: Iterable[str]) -> Iterator[str]:
    line, rest = 0, ""
    for piece in pieces:
        *whole, rest = io.StringIO(rest + piece, newline="").readlines() or [""]
        line += len(whole)
        yield from whole
        if len(rest) > _MAX_LINE:
            raise InputError(f"{path}: line {line + 1}: a row may have at most {_MAX_LINE:,} characters")
    if rest[-1:] not in "\r\n" and rest.count('"') % 2:
        raise InputError(f"{path}: line {line + 1}: the row is cut off inside a quoted cell")
    yield rest


def parse(path: str, pieces: Iterable[str], marks: Iterable[str]) -> Table:
    """`marks` are names of columns to tell the header and the separator by."""
    return Table(path, _lines_of(path, pieces), marks)


@contextlib.contextmanager
def read(path: str | os.PathLike[str], marks: Iterable[str], limit_bytes: int = MAX_BYTES) -> Iterator[Table]:
    with contextlib.closing(reading.text_in(os.fspath(path), limit_bytes)) as pieces:
        yield parse(os.fspath(path), pieces, marks)

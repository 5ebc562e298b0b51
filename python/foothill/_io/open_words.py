"""Words of a command with parts that only the shell that runs it can fill in, such as $PORT or ~.

Such a part stays in the word as it was written, between two characters of private use.
"""

import os
import re
import shlex
from collections.abc import Mapping

from foothill._io.errors import InputError

PART = re.compile("\ue000([^\ue001]*)\ue001")
FIELD = re.compile("(?:\ue000[^\ue001]*\ue001|\\S)+")  # what a shell's splitting keeps together


def left_open(source: str) -> str:
    return f"\ue000{source}\ue001"


def parts_of(word: str) -> list[str]:
    return PART.findall(word)


def as_written(word: str) -> str:
    return PART.sub(r"\1", word)


def quoted(word: str) -> str:
    """For a shell, which then fills it in."""
    pieces = PART.split(word)
    if len(pieces) == 1:
        return shlex.quote(word)

    def piece(at: int, text: str) -> str:
        if at % 2:
            return f'"{text}"' if text.startswith("$") else text if text.startswith("~") else shlex.quote(text)
        if at and pieces[at - 1].startswith("~") and text.startswith("/"):  # a quoted slash would keep it a tilde
            return "/" + piece(0, text[1:])
        return text and shlex.quote(text)

    return "".join(piece(at, text) for at, text in enumerate(pieces))


def filled_in(word: str, variables: Mapping[str, str], may_be_empty: bool = False) -> str:
    """Without a shell."""

    def value(match: re.Match[str]) -> str:
        if match[1].startswith("~"):
            return os.path.expanduser(match[1])
        name = re.fullmatch(r"\$\{?(\w+)(:?\?.*|\}?)", match[1])
        if name is None:
            raise InputError(f"only a shell can fill in {match[1]}; give a --server-command that runs the script")
        if name[1] not in variables and not may_be_empty:
            raise InputError(f"{name[1]} is not set; export it")
        return variables.get(name[1], "")

    return PART.sub(value, word)

"""Splits one command into words, with its $NAMEs left in them for a trial's values."""

import re
import shlex
from collections.abc import Mapping

from foothill._io.errors import InputError

MAX_CHARACTERS = 1 << 16
VARIABLE = re.compile(r"\$\{(?P<braced>\w+)(?::?[-=](?P<default>[^}]*))?\}|\$(?P<bare>\w+)")
ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")

_QUOTED_OR_COMMENT = re.compile(r"""(\\.|"(?:\\.|[^"\\])*"|'[^']*')|(?<!\S)#[^\n]*""", re.DOTALL)


def _plain(text: str, where: str) -> str:
    """Without comments and continuations."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{where}: a command may have at most {MAX_CHARACTERS:,} characters")
    lines = re.sub(r"\r\n?", "\n", text).replace("\N{NO-BREAK SPACE}", " ")
    return re.sub(r"\\[ \t]*\n", " ", _QUOTED_OR_COMMENT.sub(lambda match: match[1] or "", lines))


def split_words(text: str, where: str) -> list[str]:
    try:
        return shlex.split(_plain(text, where))
    except ValueError as error:
        raise InputError(f"{where}: {str(error).lower()}") from None


def expand(words: list[str], values: Mapping[str, object], where: str) -> list[str]:
    """Replaces each $NAME that has a value. One that stands alone may hold several options, or none."""
    room = MAX_CHARACTERS

    def value_of(match: re.Match[str]) -> str:
        nonlocal room
        unset = match[0] if match["default"] is None else match["default"]
        text = str(values.get(match["braced"] or match["bare"], unset))
        room -= len(text)
        if room < 0:
            raise InputError(f"{where}: its variables come to more than {MAX_CHARACTERS:,} characters")
        return text

    found = []
    for word in words:
        text = VARIABLE.sub(value_of, word)
        is_options = text != word and VARIABLE.fullmatch(word) and (not text or text.startswith("--"))
        found += split_words(text, where) if is_options else [text]
    return found

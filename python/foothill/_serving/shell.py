"""Reads commands as a shell would. Nothing is ever run."""

import itertools
import re
import shlex
from collections.abc import Iterator, Mapping

from foothill._errors import InputError

MAX_CHARACTERS = 1 << 16
VARIABLE = re.compile(r"\$\{(?P<braced>\w+)(?::?[-=](?P<default>[^}]*))?\}|\$(?P<bare>\w+)")
ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")

_OPERATORS = ";&|<>\n"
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


def commands(text: str, where: str) -> Iterator[tuple[list[str], dict[str, str]]]:
    """Each command of a script, expanded, with the variables that have been set by then."""
    # A line of options goes on with the command above it, even where the backslash was lost.
    joined = re.sub(r"\s+(-)?", lambda match: " -" if match[1] else match[0], _plain(text, where))
    lexer = shlex.shlex(re.sub(r" \d(?=>)", " ", joined), posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
    try:
        tokens = list(lexer)
    except ValueError as error:
        raise InputError(f"{where}: {str(error).lower()}") from None
    variables: dict[str, str] = {}
    for is_operator, group in itertools.groupby(tokens, lambda token: bool(token) and not token.strip(_OPERATORS)):
        if not is_operator:
            words = expand([word for word in group if word not in ("export", "env")], variables, where)
            assigned = list(itertools.takewhile(ASSIGNMENT.match, words))
            variables.update(word.partition("=")[::2] for word in assigned)
            yield words[len(assigned) :], variables

"""Finds keys, tokens and passwords in what users hand over, so that no report, page, study or message repeats them."""

import itertools
import os
import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

MASK = "***"

_ALWAYS = re.compile(r"pass(word|wd|phrase)|secret|credential|authorization|(api|access|private|auth)(key|token)")
_LAST_WORDS = {"token", "key", "keys", "pass", "pwd", "auth", "bearer", "cookie", "sig", "signature", "pat", "sk"}
# With one of these before it, a token is a model's, a key is a dictionary's and a pass is a compiler's.
_PLAIN = {
    *("bos", "eos", "pad", "unk", "sep", "cls", "mask", "special", "image", "start", "end", "stop", "first", "next"),
    *("last", "new", "per", "max", "min", "num", "sort", "input", "output", "text", "label", "prompt", "cache", "no"),
    *("forward", "backward", "fusion", "use"),
}
_REFERENCES = {"file", "path", "dir", "name", "env", "id"}  # say where a secret is, and are none

_NAME = r"(?<![\w.-])(?P<name>[\w.-]{1,80})"
_LITERAL = re.compile(
    _NAME + r"""\\?["']?\]?\s*(?:[:=]|(?<=["']),)\s*[\[(]?[bf]?\\?(?P<quote>["'])(?P<value>.+?)\\?(?P=quote)"""
)
_ASSIGNED = re.compile(_NAME + r"""=(?P<value>[^\s"'&$][^\s"'&]*)""")
_OPTION = re.compile(r"""(?<![\w-])(?P<name>--[\w.-]{1,80}) +(?P<value>'[^']+'|"[^"$]+"|[^\s"'$-]\S*)""")
_HEADER = re.compile(_NAME + r": *(?P<value>\S.*)")
_SHAPES = (
    re.compile(r"://[^\s/:@]*:(?P<value>[^\s/]+|[^\s@]+)@"),
    re.compile(r"https?://(?P<value>[^\s/:@]+)@"),
    re.compile(r"\b(?:Bearer|Basic) (?P<value>[\w.~+/=-]{8,})"),
    re.compile(r"\b(?P<value>(?:hf_[A-Za-z0-9]{20}|sk-[\w-]{16}|gh[pousr]_\w{20}|github_pat_|glpat-|xox[abp]-)[\w-]*)"),
    re.compile(r"\b(?P<value>AKIA[A-Z0-9]{16}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+)"),
)
_QUERY = re.compile(r"""[?&;](?P<name>[\w.-]{1,80})=(?P<value>[^\s&;"'#]+)""")
_SHORTEST_KNOWN = 6  # a shorter value turns up by chance


def is_secret(name: str) -> bool:
    """By the name of an option, a variable or a key."""
    *before, last = re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()) or [""]
    if last in _REFERENCES:
        return False
    return bool(_ALWAYS.search("".join([*before, last]))) or (last in _LAST_WORDS and not _PLAIN & set(before[-1:]))


def _without(text: str, patterns: Iterable[re.Pattern[str]], spared: Collection[str] = ()) -> str:
    for pattern in patterns:
        for match in reversed(list(pattern.finditer(text))):
            name = match.groupdict().get("name")
            if (name is None or (is_secret(name) and name not in spared)) and not match["value"].startswith(("$", "{")):
                text = text[: match.start("value")] + MASK + text[match.end("value") :]
    return text


def in_code(line: str) -> str:
    """A line of Python without the secrets that it spells out."""
    return _without(line, (*_SHAPES, _QUERY, _LITERAL), spared=("key", "keys"))


def in_text(text: str, known: Iterable[str] = ()) -> str:
    """A message or a log without the `known` secrets, the environment's, and any that show by their form."""
    exported = (value for name, value in os.environ.items() if name != "PWD" and is_secret(name))
    for value in sorted({*known, *exported}, key=len, reverse=True):
        text = text.replace(value, MASK) if len(value) >= _SHORTEST_KNOWN else text
    return _without(text, (*_SHAPES, _QUERY, _LITERAL, _ASSIGNED, _OPTION))


def positions(words: Sequence[str]) -> dict[int, str]:
    """The words of a command that are the values of secret options, each with the option."""
    found = {}
    for at, word in enumerate(words):
        if word.startswith("-") and "=" not in word and is_secret(word):
            values = list(itertools.takewhile(lambda each: not each.startswith("--"), words[at + 1 :]))
            takes_several = word.replace("_", "-") == "--api-key"
            for offset, value in enumerate(values if takes_several else values[:1], 1):
                if offset > 1 and value.startswith("-"):
                    break
                found[at + offset] = word
    return found


def in_word(word: str) -> str:
    name, equals, value = word.partition("=")
    if equals and value and re.fullmatch(r"[\w.+-]+", name) and is_secret(name):
        return f"{name}={MASK}"
    return in_text(_without(word, [_HEADER]) if _HEADER.match(word) else word)


def in_words(words: Sequence[str]) -> list[str]:
    secret = positions(words)
    return [MASK if at in secret else in_word(word) for at, word in enumerate(words)]


def values_in(words: Sequence[str]) -> list[str]:
    """The secrets of a command's options and NAME=VALUE words."""
    assigned = (word.partition("=") for word in words)
    return [*(words[at] for at in positions(words)), *(value for name, _, value in assigned if is_secret(name))]


def in_data(data: Any, name: str = "") -> Any:
    """Likewise for a JSON value. A path only says where a secret is kept."""
    if isinstance(data, dict):
        return {key: in_data(value, key) for key, value in data.items()}
    if isinstance(data, list):
        return [in_data(value, name) for value in data]
    if not isinstance(data, str):
        return data
    return MASK if data and is_secret(name) and not re.fullmatch(r".*/.*\.\w{2,4}", data) else in_text(data)

"""The user's commands, with a trial's values put in. They are split into words first, and no shell ever sees them."""

import dataclasses
import itertools
import json
import re
from collections.abc import Collection, Mapping
from typing import Any

from foothill._io.errors import InputError
from foothill._tuning.process import TrialFailed
from foothill._tuning.words import ASSIGNMENT, split_words

_PLACE = re.compile(r"\$\{(?P<braced>\w+)\}|\$(?P<bare>\w+)|\{(?P<own>[A-Za-z_][\w.]*)\}")
_SHELL_WORD = re.compile(r"\d?>.*|[<|&;]+")


def _name(match: re.Match[str]) -> str:
    return match["braced"] or match["bare"] or match["own"]


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


@dataclasses.dataclass(frozen=True)
class Template:
    words: list[str]

    @classmethod
    def read(cls, text: str, flag: str, names: Collection[str]) -> "Template":
        """`names` are those that may stand in braces."""
        words = split_words(text, flag)
        if all(map(ASSIGNMENT.match, words)):
            raise InputError(f"{flag}: there is no program in it")
        if operator := next(filter(_SHELL_WORD.fullmatch, words), None):
            raise InputError(f"{flag}: no shell runs the command, so {operator!r} cannot work; put it in a script")
        for match in _PLACE.finditer(text):
            if match["own"] and match["own"] not in names:
                raise InputError(
                    f"{flag}: {match[0]} is not one of {', '.join(sorted(n for n in names if '.' not in n))}"
                )
        return cls(words)

    def names(self) -> set[str]:
        return {_name(match) for word in self.words for match in _PLACE.finditer(word)}

    def fill(self, values: Mapping[str, Any]) -> tuple[list[str], dict[str, str]]:
        """The command, and the variables that are set ahead of it. A $NAME that has no value stays as it is."""

        def value_of(match: re.Match[str]) -> Any:
            if match["own"] and match["own"] not in values:
                raise TrialFailed(f"{match[0]} has no value in this trial")
            return values.get(_name(match), match[0])

        def filled(word: str) -> list[str]:
            alone = _PLACE.fullmatch(word)
            if alone and isinstance(several := value_of(alone), list):
                return list(map(_text, several))
            return [_PLACE.sub(lambda match: _text(value_of(match)), word)]

        assignments = list(itertools.takewhile(ASSIGNMENT.match, self.words))
        variables = {name: " ".join(filled(value)) for name, _, value in (each.partition("=") for each in assignments)}
        return [each for word in self.words[len(assignments) :] for each in filled(word)], variables

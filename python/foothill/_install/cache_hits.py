"""What `run --cache-hits` says: in which steps a comparison of a skipped value finds it small."""

import dataclasses
import fractions
import os
import re

from foothill._io.errors import InputError

VARIABLE = "FOOTHILL_CACHE_HITS"


@dataclasses.dataclass(frozen=True)
class Hits:
    steps: tuple[range, ...] = ()
    share: fractions.Fraction = fractions.Fraction(0)  # of all steps, evenly spread

    def __contains__(self, step: int) -> bool:
        return any(step in each for each in self.steps) or int(step * self.share) > int((step - 1) * self.share)


def parse(text: str) -> Hits:
    plain = text.replace(" ", "").lower()
    if plain == "none":
        return Hits()
    if re.fullmatch(r"(100|\d{1,2}(\.\d{1,6})?)%", plain):
        return Hits(share=fractions.Fraction(plain[:-1]) / 100)
    found = [re.fullmatch(r"([1-9]\d{0,8})(?:-(\d{1,9}))?", word) for word in plain.split(",")]
    steps = tuple(range(int(each[1]), int(each[2] or each[1]) + 1) if each else range(0) for each in found)
    if not all(steps):
        raise InputError(
            f"--cache-hits {text[:40]}: write steps from 1 on, such as 5-9,12; a share, such as 40%; or none"
        )
    return Hits(steps)


def stated() -> Hits | None:
    return parse(os.environ[VARIABLE]) if os.environ.get(VARIABLE) else None

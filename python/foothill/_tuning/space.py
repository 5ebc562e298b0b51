"""A space of settings: some dimensions, and the server that each choice along them gives."""

import dataclasses
import functools
import json
import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from foothill._io import secrets
from foothill._serving.settings import Given, Settings

Position = tuple[int, ...]  # an index into each dimension


@dataclasses.dataclass(frozen=True)
class Dimension:
    name: str
    values: Sequence[Any]
    is_ordered: bool = True

    def near(self, index: int) -> list[int]:
        size = len(self.values)
        if not self.is_ordered:
            return [other for other in range(size) if other != index]
        steps = sorted({max(1, size // 64), max(2, size // 16), max(2, size // 4)})
        return [other for step in steps for other in (index - step, index + step) if 0 <= other < size]


@dataclasses.dataclass(frozen=True)
class Candidate:
    settings: Settings
    values: Mapping[str, Any]  # what was searched, under the names that the user knows
    given: Given  # the command or file that the settings go into
    environment: Mapping[str, str] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def key(self) -> str:
        return json.dumps(self.settings.document(), sort_keys=True)

    @property
    def is_split(self) -> bool:
        return self.settings.prefill is not None

    @property
    def label(self) -> str:
        shown = (f"{name} {value}" for name, value in secrets.in_data(dict(self.values)).items() if value != "")
        return ", ".join([self.settings.layout_label(), *shown])


@dataclasses.dataclass(frozen=True)
class Space:
    dimensions: Sequence[Dimension]
    build: Callable[[dict[str, Any]], Candidate]  # raises InputError for a choice that is no server
    starts: Sequence[Position]  # worth trying first, the likeliest foremost

    @classmethod
    def of(cls, candidates: Sequence[Candidate]) -> "Space":
        return cls([Dimension("candidate", candidates, is_ordered=False)], operator.itemgetter("candidate"), [])

    @property
    def size(self) -> int:
        return math.prod(len(dimension.values) for dimension in self.dimensions)

    def checked(self, check: Callable[[Candidate], Candidate]) -> "Space":
        return dataclasses.replace(self, build=lambda choice: check(self.build(choice)))

    def candidate(self, position: Position) -> Candidate:
        return self.build({each.name: each.values[at] for each, at in zip(self.dimensions, position, strict=True)})

    def neighbours(self, position: Position) -> Iterator[Position]:
        for axis, dimension in enumerate(self.dimensions):
            for index in dimension.near(position[axis]):
                yield (*position[:axis], index, *position[axis + 1 :])

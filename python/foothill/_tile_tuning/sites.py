"""The lines that set a tile or an option, and the values that each might have."""

import abc
import itertools
import math
import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

AS_WRITTEN = -1  # for what is no one step of a ladder, such as a size that differs from call to call

_DYNAMIC_SIZE = 4096
_ROW_UNIT = 32  # elements that are aligned in every type
_CUBE_UNIT = 16
_LONGEST_BLOCK = 512
_LONGEST_LOAD = 2048
# So many small tiles are never the best, and take long to schedule.
_MOST_SMALL_TILES = 512
_SMALL_TILE = 4096

# An option's values, from the likeliest to be the best to the least.
_CHOICES: dict[str, Sequence[Any]] = {
    "vec_nbuffer_setting": [
        *({-1: count} for count in (4, 2)),
        {},
        {-2: 1, -1: 2},
        {-1: 8},
        {-2: 1, -1: 4},
        {-1: 1},
        {-2: 0},
        *({-2: 1, -1: count} for count in (8, 16)),
        *({-1: count} for count in (16, 32)),
    ],
    "cube_l1_reuse_setting": [{}, *({-1: count} for count in (2, 4, 1, 8, 16))],
    "cube_nbuffer_setting": [*({-1: count} for count in (1, 2, 4)), {}, {-1: 8}, {-1: 16}],
    "stitch_function_max_num": (128, 1024, 32, 8, 64, 16, 256),
    "device_sched_mode": (3, 1, 2, 0),
}

Shape = tuple[int, ...]
Sizes = tuple[int, ...]  # a site's value: a step of each of its ladders


class Line(NamedTuple):
    name: str  # of what is set
    file: str
    number: int


def _only(values: Iterable[int]) -> int:
    first, *others = set(values)
    return AS_WRITTEN if others else first


def _ladder(extent: int, unit: int, own: int, most: float = math.inf) -> list[int]:
    """Powers of two, the whole, and its halves. A size that covers the axis already is the only one that does."""
    whole = -(-extent // unit) * unit
    steps = {unit << shift for shift in range(whole.bit_length())}
    steps |= {whole >> shift for shift in range(whole.bit_length()) if whole % (unit << shift) == 0}
    return sorted({own} | {step for step in steps if step <= min(whole, most) and min(step, own) < extent})


class Site(abc.ABC):
    line: Line
    own: Sizes
    ladders: list[list[int]]

    @abc.abstractmethod
    def wanted(self, sizes: Sizes) -> Any:
        """What the setter is to use, with None for each part that stays as it is written."""

    def mended(self, sizes: Sizes) -> Sizes:
        """Something like them that is worth compiling."""
        return sizes

    def proposed(self, message: str) -> Sizes | None:
        """What a refusal says would do."""
        return None


class Tile(Site):
    extents: list[int]  # of the work that it governs, on each ladder's axis

    def __init__(self, line: Line, shapes: Collection[Shape]) -> None:
        self.line = line
        self.shapes = [tuple(_DYNAMIC_SIZE if size < 0 else size for size in shape) for shape in shapes]

    def _steps(self, axis: int) -> dict[int, int]:
        """With how much of the axis each covers."""
        return {step: min(step, self.extents[axis]) for step in self.ladders[axis] if step > 0 and self.extents[axis]}

    def scaled(self, sizes: Sizes, factors: dict[int, float]) -> Sizes:
        def nearest(axis: int, size: int) -> int:
            steps = self._steps(axis)
            if axis not in factors or size not in steps:
                return size
            return min(steps, key=lambda step: abs(math.log(steps[step] / steps[size] / factors[axis])))

        return tuple(itertools.starmap(nearest, enumerate(sizes)))

    def within(self, sizes: Sequence[float]) -> Sizes:
        """The largest steps that are no larger, where there are such."""

        def largest(axis: int, size: float) -> int:
            steps = self._steps(axis)
            return max((step for step in steps if steps[step] <= size), default=min(steps, default=self.own[axis]))

        return tuple(itertools.starmap(largest, enumerate(sizes)))

    def proposed(self, message: str) -> Sizes | None:
        calls = re.findall(rf"set_{self.line.name}\(([^)]*)\)", message)
        return self.mended(self._of_call(list(map(int, re.findall(r"\d+", calls[-1]))))) if calls else None

    @abc.abstractmethod
    def _of_call(self, numbers: Sequence[int]) -> Sizes:
        """From a setter's arguments."""


class VectorTile(Tile):
    def __init__(self, line: Line, given: Sequence[Sequence[int]], shapes: Collection[Shape]) -> None:
        super().__init__(line, shapes)
        self.own = tuple(map(_only, zip(*given, strict=True)))
        axes = range(len(self.own))
        self.extents = [max((shape[axis] for shape in self.shapes if axis < len(shape)), default=0) for axis in axes]
        is_row = [any(len(shape) == axis + 1 and shape[axis] > 1 for shape in self.shapes) for axis in axes]
        self.ladders = [_ladder(self.extents[axis], _ROW_UNIT if is_row[axis] else 1, self.own[axis]) for axis in axes]
        self._outer_first = sorted(axes, key=is_row.__getitem__)

    def wanted(self, sizes: Sizes) -> list[int | None]:
        return [None if size == own else size for size, own in zip(sizes, self.own, strict=True)]

    def _of_call(self, numbers: Sequence[int]) -> Sizes:
        return self.within([*numbers, *self.own[len(numbers) :]][: len(self.own)])

    def _elements(self, sizes: Sizes) -> int:
        return max(math.prod(map(min, zip(map(abs, sizes), shape, strict=False))) for shape in self.shapes)

    def resized(self, sizes: Sizes, factor: float) -> Sizes:
        """A tile grows to whole rows first, and gives them up last."""
        for axis in self._outer_first[:: -1 if factor > 1 else 1]:
            if (other := self.scaled(sizes, {axis: factor})) != sizes:
                return other
        return sizes

    def of(self, elements: int) -> Sizes:
        sizes = tuple(ladder[-1] for ladder in self.ladders)
        while self._elements(sizes) > elements and (smaller := self.resized(sizes, 0.5)) != sizes:
            sizes = smaller
        return sizes

    def mended(self, sizes: Sizes) -> Sizes:
        most = max(map(math.prod, self.shapes))
        while AS_WRITTEN not in sizes and self._elements(sizes) < min(_SMALL_TILE, most / _MOST_SMALL_TILES):
            if (larger := self.resized(sizes, 2)) == sizes:
                break
            sizes = larger
        return sizes


class CubeTile(Tile):
    """Its sizes are mL0, kL0, kL1 and nL0. A task is one block of L0, so mL1 and nL1 only follow."""

    M, K, LOAD, N = range(4)

    def __init__(self, line: Line, given: Sequence[Any], shapes: Collection[Shape]) -> None:
        super().__init__(line, shapes)
        self._loads, self._splits_k = len(given[0][1]) - 1, given[0][3]
        m, k, n = (_only(each[part][0] for each in given) for part in range(3))
        self.own = m, k, _only(size for each in given for size in each[1][1:]), n
        rows, depth, columns = map(max, zip(*self.shapes, strict=True))
        self.extents = [rows, depth, depth, columns]
        self.ladders = [
            _ladder(extent, _CUBE_UNIT, own, _LONGEST_LOAD if axis == self.LOAD else _LONGEST_BLOCK)
            for axis, (extent, own) in enumerate(zip(self.extents, self.own, strict=True))
        ]

    def wanted(self, sizes: Sizes) -> list[Any]:
        m, k, load, n = (None if size == own else size for size, own in zip(sizes, self.own, strict=True))
        return [m and [m, m], (k or load) and [k, *[load] * self._loads], n and [n, n], *[None] * self._splits_k]

    def _of_call(self, numbers: Sequence[int]) -> Sizes:
        return self.within([numbers[0], numbers[2], numbers[3], numbers[-2]])

    def of(self, m: int, n: int) -> Sizes:
        return self.within([m, 128, 1024, n])

    def mended(self, sizes: Sizes) -> Sizes:
        most = max(m * n for m, _, n in self.shapes)
        while min(sizes) > 0 and sizes[self.M] * sizes[self.N] < min(_SMALL_TILE, most / _MOST_SMALL_TILES):
            if (larger := self.scaled(sizes, {self.M: 2, self.N: 2})) == sizes:
                break
            sizes = larger
        m, k, load, n = sizes
        if min(k, load) > 0 and load % k:
            k = max((step for step in self.ladders[self.K] if 0 < step < k and load % step == 0), default=k)
        return m, k, load, n


class Option(Site):
    """Its one size is an index into the choices."""

    def __init__(self, line: Line, given: Sequence[Any]) -> None:
        self.line, self.choices = line, _CHOICES[line.name]
        self.own = (_only(self.choices.index(each) if each in self.choices else AS_WRITTEN for each in given),)
        self.ladders = [sorted({*self.own, *range(len(self.choices))})]

    def wanted(self, sizes: Sizes) -> Any:
        return self.choices[sizes[0]]

"""All the sites of some kernels: where to start among their values, and the steps that lead on from a point."""

import collections
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from foothill._tile.overrides import CUBE, OPTIONS, VECTOR
from foothill._tile_tuning import edits
from foothill._tile_tuning.sites import CubeTile, Line, Option, Shape, Site, Sizes, VectorTile
from foothill._tile_tuning.trials import Changes, Original

Point = tuple[Sizes, ...]  # a value for each site

# A vector tile's elements, and a cube tile's rows and columns.
_GUESSES = ((16384, 128, 256), (8192, 128, 128), (4096, 64, 128), (2048, 64, 64))
_M, _K, _LOAD, _N = CubeTile.M, CubeTile.K, CubeTile.LOAD, CubeTile.N
# With how likely each is to gain.
_CUBE_STEPS: list[tuple[float, dict[int, float]]] = [
    (0.8, {_M: 0.5}),
    (0.8, {_N: 0.5}),
    (0.8, {_M: 2}),
    (0.8, {_N: 2}),
    (0.5, {_LOAD: 2}),
    (0.5, {_LOAD: 0.5}),
    (0.5, {_K: 2}),
    (0.4, {_K: 0.5}),
    (0.4, {_M: 2, _N: 0.5}),
    (0.4, {_M: 0.5, _N: 2}),
    (0.4, {_M: 2, _K: 0.5}),
    (0.4, {_N: 2, _K: 0.5}),
]


class Step(NamedTuple):
    promise: float
    sites: Sequence[Site]
    change: Callable[[Any, Sizes], Sizes]


def _form(tile: Any) -> object:
    """What must be the same each time a line is reached, for one change to serve."""
    return len(tile) if isinstance(tile, list) else (len(tile[1]), tile[3])


def _site(line: Line, given: Sequence[Any], shapes: set[Shape]) -> Site:
    if line.name not in OPTIONS and len(set(map(_form, given))) > 1:
        raise edits.Uneditable("it sets tiles of several lengths")
    kind = VectorTile if line.name == VECTOR else CubeTile
    site = Option(line, given) if line.name in OPTIONS else kind(line, given, shapes)
    edits.check(line, site.wanted(tuple(ladder[-1] for ladder in site.ladders)))
    return site


class Space:
    def __init__(self, originals: Sequence[Original]) -> None:
        given: dict[Line, list[Any]] = collections.defaultdict(list)
        governed: dict[Line, set[Shape]] = collections.defaultdict(set)
        for each in originals:
            for line, values in each.given.items():
                given[line] += values
                governed[line] |= each.governed[line]
        cores = {line.name for line, shapes in governed.items() if shapes}
        idle = tuple(prefix for prefix, name in (("vec_", VECTOR), ("cube_", CUBE)) if name not in cores)
        self.sites: list[Site] = []
        self.held: dict[Line, str] = {}  # with the reason
        for line, values in given.items():
            if governed[line] or (line.name in OPTIONS and not line.name.startswith(idle)):
                try:
                    self.sites.append(_site(line, values, governed[line]))
                except edits.Uneditable as reason:
                    self.held[line] = str(reason)
        self.own: Point = tuple(site.own for site in self.sites)

    def changes(self, point: Point) -> Changes:
        pairs = zip(self.sites, point, strict=True)
        return {site.line: site.wanted(sizes) for site, sizes in pairs if sizes != site.own}

    def moved(self, point: Point, sites: Sequence[Site], change: Callable[[Any, Sizes], Sizes]) -> Point:
        pairs = zip(self.sites, point, strict=True)
        return tuple(site.mended(change(site, sizes)) if site in sites else sizes for site, sizes in pairs)

    def _named(self, *names: str) -> list[Site]:
        return [site for site in self.sites if site.line.name in names]

    def guesses(self) -> Iterator[Point]:
        """Whole rows, from tiles that may be too large downwards."""
        for elements, m, n in _GUESSES:
            point = self.moved(self.own, self._named(VECTOR), lambda site, _: site.of(elements))  # noqa: B023
            yield self.moved(point, self._named(CUBE), lambda site, _: site.of(m, n))  # noqa: B023

    def _steps_of(self, name: str, sites: Sequence[Site]) -> Iterator[tuple[float, Callable[[Any, Sizes], Sizes]]]:
        def scaled(factors: dict[int, float]) -> Callable[[Any, Sizes], Sizes]:
            return lambda site, sizes: site.scaled(sizes, factors)

        def resized(factor: float) -> Callable[[Any, Sizes], Sizes]:
            return lambda site, sizes: site.resized(sizes, factor)

        if name == CUBE:
            yield from ((promise, scaled(factors)) for promise, factors in _CUBE_STEPS)
        elif name == VECTOR:
            yield from ((1.0, resized(factor)) for factor in (0.5, 2))
            for axis in range(1, max(len(site.own) for site in sites)):
                for factor in (0.5, 2):
                    yield 0.3, scaled({axis: factor})
                    yield 0.3, scaled({axis - 1: 1 / factor, axis: factor})
        else:
            assert isinstance(sites[0], Option)
            for index in range(len(sites[0].choices)):
                yield 0.6, functools.partial(lambda index, site, sizes: (index,), index)

    def steps(self) -> Iterator[Step]:
        """Sites of a kind also move together: operators share a task only where their tiles are alike."""
        for name in (VECTOR, CUBE, *OPTIONS):
            if sites := self._named(name):
                for promise, change in self._steps_of(name, sites):
                    yield Step(promise, sites, change)
                    yield from (Step(0.7 * promise, [site], change) for site in sites if len(sites) > 1)

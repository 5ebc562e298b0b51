"""All the sites of some kernels: where to start among their values, and the steps that lead on from a point."""

import collections
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from foothill._tile.overrides import CUBE, OPTIONS, VECTOR
from foothill._tile_tuning import edits
from foothill._tile_tuning.sites import CubeTile, Line, Option, Shape, Site, Sizes, VectorTile
from foothill._tile_tuning.trials import Changes, Original

Change = Callable[[Any, Sizes], Sizes]  # of a site's value
Point = tuple[Sizes, ...]  # a value for each site

# A vector tile's elements, and a cube tile's rows and columns. The first are as large as a core's buffers may hold.
_GUESSES = ((32768, 128, 256), (16384, 128, 128), (8192, 64, 256))
_M, _K, _LOAD, _N = CubeTile.M, CubeTile.K, CubeTile.LOAD, CubeTile.N
# A step's promise is how likely it is to gain, as a rank: the search takes the highest first, and learns.
_CUBE_STEPS: list[tuple[float, dict[int, float]]] = [
    (0.9, {_M: 0.5}),
    (0.8, {_N: 0.5}),
    (0.6, {_M: 2}),
    (0.6, {_N: 2}),
    (0.55, {_M: 2, _N: 0.5}),
    (0.45, {_M: 0.5, _N: 2, _K: 0.5}),
    (0.45, {_LOAD: 2}),
    (0.4, {_K: 2}),
    (0.3, {_LOAD: 0.5}),
    (0.3, {_K: 0.5}),
]
_OPTION_PROMISE = {
    "vec_nbuffer_setting": 1.0,
    "cube_l1_reuse_setting": 0.8,
    "cube_nbuffer_setting": 1.0,
    "stitch_function_max_num": 0.65,
    "device_sched_mode": 1.0,
}


class Step(NamedTuple):
    promise: float
    sites: Sequence[Site]
    change: Change


def _scaling(factors: dict[int, float]) -> Change:
    return lambda site, sizes: site.scaled(sizes, factors)


def _choosing(index: int) -> Change:
    return lambda site, sizes: (index,)


def _changes_to(sites: Sequence[Site]) -> Iterator[tuple[float, Change]]:
    if isinstance(first := sites[0], Option):
        for index in range(len(first.choices)):
            yield _OPTION_PROMISE[first.line.name] * 0.85**index, _choosing(index)
    elif isinstance(first, CubeTile):
        yield from ((promise, _scaling(factors)) for promise, factors in _CUBE_STEPS)
    else:
        yield 0.8, lambda site, sizes: site.resized(sizes, 2)
        yield 0.7, lambda site, sizes: site.resized(sizes, 0.5)
        for axis in range(1, max(len(site.own) for site in sites)):
            for factor in (0.5, 2):
                yield 0.5, _scaling({axis - 1: 1 / factor, axis: factor})
                yield 0.3, _scaling({axis: factor})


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

    def moved(self, point: Point, sites: Sequence[Site], change: Change) -> Point:
        pairs = zip(self.sites, point, strict=True)
        return tuple(site.mended(change(site, sizes)) if site in sites else sizes for site, sizes in pairs)

    def _named(self, *names: str) -> list[Site]:
        return [site for site in self.sites if site.line.name in names]

    def _guess(self, point: Point, elements: int, m: int, n: int) -> Point:
        point = self.moved(point, self._named(VECTOR), lambda site, _: site.of(elements))
        return self.moved(point, self._named(CUBE), lambda site, _: site.of(m, n))

    def guesses(self) -> Iterator[Point]:
        """Whole rows in large tiles, with the kernel's own options and with the likeliest."""
        yield self._guess(self.own, *_GUESSES[0])
        likeliest = self.moved(self.own, self._named(*OPTIONS), _choosing(0))
        yield from (self._guess(likeliest, *guess) for guess in _GUESSES)

    def steps(self) -> Iterator[Step]:
        """Sites of a kind also move together: operators share a task only where their tiles match."""
        for name in (VECTOR, CUBE, *OPTIONS):
            if sites := self._named(name):
                for promise, change in _changes_to(sites):
                    yield Step(promise, sites, change)
                    yield from (Step(0.75 * promise, [site], change) for site in sites if len(sites) > 1)

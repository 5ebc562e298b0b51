"""The pages of `compare`: predicted against measured."""

import bisect
import collections
import itertools
import math
import os
import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from foothill._io.reading import Json
from foothill._io.units import figure
from foothill._pages import charts

_MOST_POINTS = 4000  # of a chart, shared evenly among its groups
_MOST_ROWS = 1000
_NEAR = 0.2
_SERVING_TITLES = {"tpot": ("TPOT", "ms"), "throughput": ("Throughput", "tokens/s"), "ttft": ("TTFT", "ms")}


class _Pair(NamedTuple):
    group: str
    name: str
    measured: float
    predicted: float
    rows: int = 1
    place: str = ""

    @property
    def error(self) -> float:
        return self.predicted / self.measured - 1


def _groups(pairs: Iterable[_Pair]) -> dict[str, list[_Pair]]:
    groups = collections.defaultdict(list)
    for pair in pairs:
        groups[pair.group].append(pair)
    return dict(sorted(groups.items()))


def _parity(pairs: Sequence[_Pair], unit: str, colours: Mapping[str, str]) -> Json:
    values = [value for pair in pairs for value in (pair.measured, pair.predicted)]
    ends = [min(values) / 1.3, max(values) * 1.3]
    band = [end * (1 + side * _NEAR) for side, along in ((1, ends), (-1, ends[::-1])) for end in along]
    traces = [
        charts.area(f"within {_NEAR:.0%}", [*ends, *ends[::-1]], band),
        charts.guide("exact", ends, ends, showlegend=False),
    ]
    groups = _groups(pairs)
    for group, members in groups.items():
        shown = members[:: math.ceil(len(members) * len(groups) / _MOST_POINTS)]
        labels = [
            (
                group,
                pair.name[:240],
                f"predicted {figure(pair.predicted)} {unit}, measured {figure(pair.measured)} ({pair.error:+.0%})",
            )
            for pair in shown
        ]
        x, y = [pair.measured for pair in shown], [pair.predicted for pair in shown]
        traces.append(charts.points(group, x, y, labels, colours[group], size=5 if len(pairs) > 300 else 9))
    limits = [math.log10(end) for end in ends]
    ticks = "D2" if 1 < limits[1] - limits[0] < 3 else None  # at 1, 2 and 5, where Plotly would label every digit
    across, up = (
        charts.axis(f"{what} {unit}", log=True, range=limits, dtick=ticks) for what in ("measured", "predicted")
    )
    return charts.chart(traces, across, up, legend={"itemsizing": "constant"})


def _errors(pairs: Sequence[_Pair], colours: Mapping[str, str]) -> Json:
    traces = []
    for group, members in _groups(pairs).items():
        errors = sorted(100 * abs(pair.error) for pair in members)
        shares = [100 * bisect.bisect(errors, error) / len(errors) for error in range(101)]
        traces.append(charts.line(group, list(range(101)), shares, colours[group]))
    x, y = charts.axis("error", ticksuffix="%"), charts.axis("share within it", ticksuffix="%", range=[0, 102])
    return charts.chart(traces, x, y, hovermode="x unified")


def _colours(groups: Iterable[str]) -> dict[str, str]:
    return dict(zip(groups, itertools.cycle(charts.PALETTE)))


def _files(document: Json) -> list[str]:
    return list(map(os.path.basename, dict.fromkeys(row["file"] for row in document["rows"])))


def _shapes(rows: Iterable[Json]) -> list[_Pair]:
    """A profile repeats each kernel many times; here it is one pair, with the median measurement."""
    repeats = collections.defaultdict(list)
    for row in rows:
        if row["predicted"] and row["predicted"]["duration_us"] > 0 and not row["predicted"].get("assumed"):
            repeats[row["family"], f"{row['kernel']} {row['shapes']}", row["predicted"]["duration_us"]].append(row)
    return [
        _Pair(
            family,
            name,
            statistics.median(row["measured"]["duration_us"] for row in same),
            predicted,
            len(same),
            f"{os.path.basename(same[0]['file'])}:{same[0]['line']}",
        )
        for (family, name, predicted), same in repeats.items()
    ]


def kernels(document: Json) -> Json:
    pairs, colours = _shapes(document["rows"]), _colours(document["summary"]["families"])
    return {
        "files": _files(document),
        "figures": {"Times": _parity(pairs, "\N{MICRO SIGN}s", colours), "Errors": _errors(pairs, colours)}
        if pairs
        else {},
        "shape_count": len(pairs),
        "worst": sorted(pairs, key=lambda pair: -abs(math.log1p(pair.error)))[:_MOST_ROWS],
    }


def serving(document: Json) -> Json:
    from foothill._serving.runs import SCORED  # the simulator is slow to import, and other pages need none of it

    def pair(row: Json, name: str) -> _Pair | None:
        sides = ((row["measured"][column], row["predicted"] and row["predicted"][column]) for column in SCORED[name])
        return next((_Pair(row["group"], row["id"], *both) for both in sides if all(both)), None)

    def span(row: Json, name: str) -> list[float] | None:
        found = pair(row, name)
        return [found.predicted * factor for factor in row["error_band"]["range"][name]] if found else None

    pairs = {name: [pair(row, name) for row in document["rows"]] for name in SCORED}
    colours = _colours(document["summary"]["groups"])
    return {
        "files": _files(document),
        "titles": _SERVING_TITLES,
        "pairs": pairs,
        "spans": {name: [span(row, name) for row in document["rows"]] for name in SCORED},
        "most_rows": _MOST_ROWS,
        "figures": {
            title: _parity(found, unit, colours)
            for name, (title, unit) in _SERVING_TITLES.items()
            if (found := [each for each in pairs[name] if each])
        },
    }

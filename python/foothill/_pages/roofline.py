"""A roofline, laid out for roofline.html. It is plain SVG, since loading Plotly would take a run's page seconds."""

import math
from collections.abc import Sequence

from foothill._io.reading import Json
from foothill._io.units import counted, duration, scaled

_MOST_POINTS = 200
_MOST_NAMED = 8
_NAME_WIDTH, _NAME_HEIGHT = 14, 7  # the room that a name needs, as percentages of the chart
_ROOFS = {"cube fp16": "cube_fp16_flops", "cube fp32": "cube_fp32_flops", "vector fp16": "vector_fp16_ops"}


class _Axis:
    """Logarithmic. Places are percentages, so that the chart fits any width."""

    def __init__(self, values: Sequence[float], downward: bool = False) -> None:
        self._low, self._high = math.log10(min(values)) - 0.5, math.log10(max(values)) + 0.4
        self._downward = downward

    @property
    def ends(self) -> tuple[float, float]:
        return 10**self._low, 10**self._high

    def place(self, value: float) -> float:
        part = (math.log10(value) - self._low) / (self._high - self._low)
        return round(100 * (1 - part if self._downward else part), 2)

    def ticks(self) -> dict[str, float]:
        decades = (10.0**power for power in range(math.ceil(self._low), math.floor(self._high) + 1))
        return {scaled(value): self.place(value) for value in decades}


def _name_those_with_room(points: Sequence[Json]) -> None:
    named: list[Json] = []
    for point in points[: 3 * _MOST_NAMED]:
        near = (abs(point["x"] - it["x"]) < _NAME_WIDTH and abs(point["y"] - it["y"]) < _NAME_HEIGHT for it in named)
        if len(named) < _MOST_NAMED and not any(near):
            named.append(point)
            point["named"] = True


def roofline(costs: Sequence[Json], names: Sequence[str], chip: Json) -> Json | None:
    """`costs` are of operators or of lines, the greatest first."""
    chosen = [
        (cost, name, work / cost["bytes"], work / cost["predicted_seconds"])
        for cost, name in zip(costs, names, strict=True)
        if (work := cost["cube_flops"] + cost["vector_ops"]) > 0 and cost["bytes"] > 0 and cost["predicted_seconds"] > 0
    ][:_MOST_POINTS]
    if not chosen:
        return None
    bandwidth, peaks = chip["memory_bytes_per_second"], {name: chip[key] for name, key in _ROOFS.items()}
    top, longest = max(peaks.values()), chosen[0][0]["predicted_seconds"]
    across = _Axis(
        [*(intensity for _, _, intensity, _ in chosen), min(peaks.values()) / bandwidth, 2 * top / bandwidth]
    )
    left = across.ends[0]
    up = _Axis([*(rate for *_, rate in chosen), left * bandwidth, top], downward=True)

    def spot(intensity: float, rate: float) -> Json:
        return {"x": across.place(intensity), "y": up.place(rate)}

    points = [
        {
            **spot(intensity, rate),
            "name": name,
            "named": False,
            "unit": "cube" if cost["cube_flops"] else "vector",
            "radius": round(4 + 12 * math.sqrt(cost["predicted_seconds"] / longest), 1),
            "details": f"{duration(cost['predicted_seconds'])} in {counted(cost['launches'], 'launch', 'launches')}; "
            f"{scaled(rate, 'op/s')}, {scaled(rate / intensity, 'B/s')}",
        }
        for cost, name, intensity, rate in chosen
    ]
    _name_those_with_room(points)
    return {
        "columns": across.ticks(),
        "rows": up.ticks(),
        "slope": (spot(left, left * bandwidth), spot(top / bandwidth, top)),
        "roofs": {name: spot(peak / bandwidth, peak) for name, peak in peaks.items()},
        "points": points,
    }

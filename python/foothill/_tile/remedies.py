"""The one option that would speed a kernel's slowest launch up the most. Each is tried on the launch's own course."""

from collections.abc import Iterator
from typing import Any

from foothill import _tile_core
from foothill._tile import merges

_LEAST_GAIN = 0.1  # of the launch's time
_NEAR = 1.02  # an earlier, plainer setting wins if it is this near the best
_MOST_SUBGRAPHS = 1_000_000  # that are simulated in all, after the first three settings


def _settings(summary: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """The likeliest first."""
    vector, reuse, cube = merges.OPTIONS
    used = [option for option, core in ((vector, "vector"), (reuse, "cube"), (cube, "cube")) if summary[f"{core}_use"]]
    yield from ((option, {}) for option in used if option != cube)
    if vector in used:
        yield vector, {-2: 0}
    if summary["device_tasks"] > 1:
        yield from (("stitch_function_max_num", count) for count in (128, 512))
    for count in (4, 16, 2, 8, 1):
        yield from ((option, {-1: count}) for option in used)
        if vector in used and count > 1:
            yield vector, {-2: 1, -1: count}


def _seconds(kernel: _tile_core.Kernel, option: str, value: Any) -> float:
    change: Any = merges.for_core(option, merges.entries(value)) if option in merges.OPTIONS else value
    return kernel.seconds_with(**{option: change})


def remedy(kernel: _tile_core.Kernel, summary: dict[str, Any]) -> dict[str, Any] | None:
    allowed = range(3 + _MOST_SUBGRAPHS // max(1, summary["subgraphs"], summary["dependencies"]))
    tried = [(_seconds(kernel, *setting), *setting) for _, setting in zip(allowed, _settings(summary), strict=False)]
    best = min((each[0] for each in tried), default=summary["predicted_seconds"])
    if best > (1 - _LEAST_GAIN) * summary["predicted_seconds"]:
        return None
    after, option, value = next(each for each in tried if each[0] <= _NEAR * best)
    group = "pass_options" if option in merges.OPTIONS else "runtime_options"
    return {"setting": f'{group}={{"{option}": {value}}}', "predicted_seconds": after}

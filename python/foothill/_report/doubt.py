"""How far off a stretch of the timeline may be, from how far off its host's and its kernels' times may be."""

import dataclasses
import itertools
from typing import NamedTuple

from foothill import _core
from foothill._report.saved import Progress


class Doubt(NamedTuple):
    """The median error, and the 10th and 90th percentile of measured / predicted."""

    error: float
    low: float
    high: float

    def around(self, seconds: float) -> list[float]:
        return [seconds * self.low, seconds * self.high]


def of_host(costs: _core.CostModel) -> Doubt:
    return Doubt(*_core.host_doubt(costs.chip))


def _of_kernels(stretch: Progress) -> Doubt:
    if not stretch.kernels:
        return Doubt(0, 1, 1)
    return Doubt(stretch.error / stretch.kernels, stretch.low / stretch.kernels, stretch.high / stretch.kernels)


def _growth(stretch: Progress, host_factor: float, device_factor: float) -> float:
    """How many times as long it would take. Of whichever side is shorter, the same share stays hidden by the other."""
    host, device = min(stretch.host, stretch.elapsed), min(stretch.device, stretch.elapsed)
    if min(host, device) <= 0:
        return host_factor if host > 0 else device_factor
    hidden = max(0, host + device - stretch.elapsed) / min(host, device)

    def length(*sides: float) -> float:
        return sum(sides) - hidden * min(sides)

    return length(host * host_factor, device * device_factor) / length(host, device)


def of_stretch(stretch: Progress, host: Doubt) -> Doubt:
    kernels = _of_kernels(stretch)
    above, below = (_growth(stretch, 1 + sign * host.error, 1 + sign * kernels.error) for sign in (1, -1))
    return Doubt(
        (above - below) / 2, _growth(stretch, host.low, kernels.low), _growth(stretch, host.high, kernels.high)
    )


def gain_range(before: Progress, advice: _core.Advice, host: Doubt) -> tuple[float, float]:
    """A gain may be largest with a slow host and a quick device, or the other way round, so all four are tried."""
    after = dataclasses.replace(
        before,
        elapsed=max(0, before.elapsed - advice.gain),
        host=before.host - advice.host_gain,
        device=before.device - advice.device_gain,
    )
    kernels = _of_kernels(before)
    gains = [
        before.elapsed * _growth(before, *factors) - after.elapsed * _growth(after, *factors)
        for factors in [(1.0, 1.0), *itertools.product((host.low, host.high), (kernels.low, kernels.high))]
    ]
    return max(0, min(gains)), max(gains)

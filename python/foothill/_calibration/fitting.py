"""Moves the cost model's constants to where measurements put them."""

from collections.abc import Callable, Mapping

import numpy as np

from foothill import _core

_OUTLIER = 0.05  # a residual beyond this counts linearly, not squared
_PROBE = 0.02  # in logs; wide enough to step over the model's small kinks
_DAMPINGS = (1e-4, 1e-2, 0.1, 1, 10, 100)
_MOST_ROUNDS = 40
_SETTLED = 1e-3  # the share of the loss that a round must gain


def solve(
    residuals: Callable[[Mapping[str, float]], np.ndarray], start: Mapping[str, float], pull: float
) -> dict[str, float]:
    """The constants of `start` that make the residuals least, each within its range.

    Residuals are logs of predicted / measured. Moving a constant by a factor of e costs as much as a residual of
    `pull` would. One on which no residual depends keeps its value.
    """
    # Levenberg-Marquardt, reweighted in each round. scipy would take longer to import than this takes to run.
    before, known = residuals(start), _core.constants()
    free = [
        name
        for name, value in start.items()
        if any(not np.array_equal(before, residuals({**start, name: value * factor})) for factor in (0.5, 2))
    ]
    if not free:
        return dict(start)
    origin = np.array([start[name] for name in free])
    low, high = (np.log([known[name][side] for name in free] / origin) for side in (1, 2))
    each_one = np.eye(len(free))
    prior = pull**2 * each_one

    def moved(shifts: np.ndarray) -> dict[str, float]:
        return {**start, **dict(zip(free, (origin * np.exp(shifts)).tolist(), strict=True))}

    def loss(shifts: np.ndarray, misses: np.ndarray) -> float:
        return float(2 * _OUTLIER * np.sum(np.hypot(misses, _OUTLIER) - _OUTLIER) + shifts @ prior @ shifts)

    shifts, misses = np.zeros(len(free)), before
    for _ in range(_MOST_ROUNDS):
        slopes = np.array([residuals(moved(shifts + probe)) - misses for probe in _PROBE * each_one]) / _PROBE
        weighted = slopes * _OUTLIER / np.hypot(misses, _OUTLIER)
        downhill = -weighted @ misses - prior @ shifts
        loose = np.where(downhill > 0, shifts < high, shifts > low)
        curvature = (weighted @ slopes.T + prior) * np.outer(loose, loose)
        steps = [np.linalg.solve(curvature + damping * each_one, downhill * loose) for damping in _DAMPINGS]
        # Reweighting makes steps too short, so each is also tried at twice its length.
        tried = [np.clip(shifts + np.clip(length * step, -1, 1), low, high) for step in steps for length in (1, 2)]
        last = loss(shifts, misses)
        shifts, misses = min(
            [(shifts, misses), *((each, residuals(moved(each))) for each in tried)], key=lambda pair: loss(*pair)
        )
        if loss(shifts, misses) >= last * (1 - _SETTLED):
            break
    return moved(shifts)

"""Moves the cost model's constants to where measurements put them."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from foothill import _core

_OUTLIER = 0.05  # a residual beyond this counts linearly, not squared
_NOISE = 0.03  # of a timing whose work is known
_PROBE = 0.02  # in logs; wide enough to step over the model's small kinks
_DAMPINGS = (1e-4, 1e-2, 0.1, 1, 10, 100)
_MOST_ROUNDS = 40
_SETTLED = 1e-3  # the share of the loss that a round must gain

# These were chosen by predicting kernel types, sizes and files that were left out.
_DRIFT = 0.15  # how far, in logs, a constant is expected to be from its built-in value
# A machine that is slow to start one kernel, or to feed it, tends to be so with others.
_ENDINGS = ("_startup_us", "_bandwidth", "_efficiency", "_cycles", "_op_cost")
_SHARED = 2  # the variance of what those with one ending have in common, as a multiple of their own
# No profile says what was in L2. Unless this gives way first, warm inputs pass for a faster memory.
_VARIANCES = {"vector_warm_share": 16}

Names = Sequence[str]


def _unrelated(names: Names, others: Names) -> np.ndarray:
    return np.array([[float(name == other) for other in others] for name in names])


def _of_a_machine(names: Names, others: Names) -> np.ndarray:
    one, other = (np.array([[name.endswith(end) for end in _ENDINGS] for name in each]) for each in (names, others))
    return np.asarray(
        _unrelated(names, others) * [_VARIANCES.get(name, 1) for name in others] + _SHARED * (one @ other.T)
    )


def solve(
    residuals: Callable[[Mapping[str, float]], np.ndarray],
    start: Mapping[str, float],
    pull: float,
    covariance: Callable[[Names, Names], np.ndarray] = _unrelated,
) -> dict[str, float]:
    """The constants of `start` that make the residuals least, each within its range.

    Residuals are logs of predicted / measured. Moving a constant by a factor of e costs as much as a residual of
    `pull` would. One on which no residual depends keeps its value, unless `covariance` ties it to others.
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
    precision = np.linalg.inv(covariance(free, free))
    prior = pull**2 * precision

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
    followed = np.exp(covariance(list(start), free) @ precision @ shifts)
    return moved(shifts) | {
        name: float(np.clip(start[name] * factor, *known[name][1:]))
        for name, factor in zip(start, followed, strict=True)
        if name not in free and factor != 1
    }


def weights_of(works: Sequence[_core.Work]) -> np.ndarray:
    """For residuals: less than 1 where chance decided how much work was timed."""
    return _NOISE / np.hypot(_NOISE, [_core.chance_in(work) for work in works])


def fit_machine(
    chip: _core.Chip, works: Sequence[_core.Work], seconds: Sequence[float], start: Mapping[str, float]
) -> dict[str, float]:
    """Cautious, since these constants will price other kernels than were measured."""
    if not works:
        return dict(start)
    measured, weights = np.array(seconds), weights_of(works)

    def misses(constants: Mapping[str, float]) -> np.ndarray:
        predicted = _core.CostModel(chip, constants).call_seconds(works)
        return np.asarray(weights * np.log(np.clip(predicted / measured, 1e-6, 1e6)))

    # Timings that disagree with each other are weak evidence. One that is far out has a cause that no constant
    # stands for, so the further out, the less it pulls.
    first = misses(start)
    scatter = max(_OUTLIER, float(np.median(np.abs(first - np.median(first)))))
    return solve(lambda each: _OUTLIER * np.arcsinh(misses(each) / scatter), start, _OUTLIER / _DRIFT, _of_a_machine)

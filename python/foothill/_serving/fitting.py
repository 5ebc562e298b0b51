"""Fits constants to measured runs, by robust least squares on the logarithms, drawn towards where they started."""

import dataclasses
import functools
import math
from collections.abc import Hashable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from foothill._io.errors import InputError
from foothill._serving.constants import Constants
from foothill._serving.engines import release_of
from foothill._serving.runs import SCORED, Figures, Setup, ratios

Vector = NDArray[np.float64]

# The median gap between tokens is a decode step by itself, which tells that apart from the pauses for prompts.
_FIGURES = SCORED | {"itl": ("itl_p50_ms",)}
_WEIGHTS = {"tpot": 1.0, "throughput": 0.7, "ttft": 0.6, "itl": 0.5}
_PROBE = 0.04  # wide enough to see past the jitter of a discrete simulation
_MOST_ROUNDS = 10
_TURNS = 3
_WIDEST = 9.0  # of a factor's logarithm


@dataclasses.dataclass(frozen=True)
class Knob:
    """One factor on some constants."""

    names: tuple[str, ...]
    spread: float  # how far its logarithm is expected to move
    families: tuple[Hashable, ...] | None = None  # or hosts; None for all

    def turns(self, family: Hashable) -> bool:
        return self.families is None or family in self.families


@dataclasses.dataclass(frozen=True)
class Observation:
    setup: Setup
    measured: Figures
    weight: float = 1
    host: Hashable = None  # where it has constants of its own, and not those of its family

    @property
    def family(self) -> str:
        return release_of(self.setup.settings).family

    @functools.cached_property
    def _known(self) -> dict[Constants, Vector]:
        """Many knobs leave a run's constants as they were, and it is then not simulated again."""
        return {}

    @functools.cached_property
    def _brief(self) -> Setup:
        """A lone client's requests do not meet, so a few say as much as hundreds."""
        load = self.setup.load
        if load.concurrency != 1 or load.workload or load.is_paced or load.window:
            return self.setup
        return dataclasses.replace(self.setup, workload=load.replace(requests=_TURNS))

    def misses(self, constants: Constants) -> Vector:
        if constants not in self._known:
            self._known[constants] = self._misses(constants)
        return self._known[constants]

    def _misses(self, constants: Constants) -> Vector:
        try:
            found = ratios(self._brief.predict(constants), self.measured, _FIGURES)
        except InputError:  # so slow that nothing ends within the run's window
            return np.full(len(_WEIGHTS), _WIDEST)
        return np.array([weight * math.log(found.get(name, 1)) for name, weight in _WEIGHTS.items()])


def _turned(constants: Constants, family: Hashable, knobs: Sequence[Knob], logs: Vector) -> Constants:
    for knob, log in zip(knobs, logs, strict=True):
        if knob.turns(family):
            constants = constants.scaled(knob.names, math.exp(log))
    return constants


def fit(
    observations: Sequence[Observation],
    start: Mapping[Hashable, Constants],
    knobs: Sequence[Knob],
    noise: float,
    first_guesses: Sequence[Mapping[Knob, float]] = ({},),
) -> dict[Hashable, Constants]:
    """`noise` is the relative error that a good fit still leaves. Far larger errors count less, as outliers."""
    spreads = np.array([knob.spread for knob in knobs])
    weights = np.repeat([each.weight for each in observations], len(_WEIGHTS))

    def misses(logs: Vector) -> Vector:
        turned = {family: _turned(constants, family, knobs, logs) for family, constants in start.items()}
        return np.concatenate([each.misses(turned[each.host or each.family]) for each in observations]) / noise

    def loss(logs: Vector) -> float:
        return float(2 * weights @ (np.hypot(1, misses(logs)) - 1) + np.sum((logs / spreads) ** 2))

    def descend(logs: Vector) -> Vector:
        """Gauss-Newton, reweighted in each round. The slopes cost most, so they are kept while they lead well."""
        is_fresh = True
        for _ in range(_MOST_ROUNDS):
            here = misses(logs)
            if is_fresh:
                slopes = np.array([(misses(logs + probe) - here) / _PROBE for probe in _PROBE * np.eye(len(knobs))])
            pulls = slopes * weights / np.hypot(1, here)
            move = -np.linalg.solve(pulls @ slopes.T + np.diag(spreads**-2), pulls @ here + logs / spreads**2)
            better = min(
                (np.clip(logs + share * move, -_WIDEST, _WIDEST) for share in (0, 0.15, 0.5, 1, 1.5)), key=loss
            )
            logs, gain = better, 1 - loss(better) / max(loss(logs), 1e-12)
            if is_fresh and gain < 0.02:
                break
            is_fresh = gain < 0.05
        return logs

    guesses = (np.log([guess.get(knob, 1.0) for knob in knobs]) for guess in first_guesses)
    best = min(map(descend, guesses), key=loss)
    return {family: _turned(constants, family, knobs, best) for family, constants in start.items()}


_ISSUE = Knob(tuple(name for name in Constants.model_fields if name.endswith(("launch_seconds", "layer_seconds"))), 0.5)
_DEPLOYMENT_KNOBS = (
    Knob(tuple(name for name in Constants.model_fields if name != "exposed_share"), 1.0),
    _ISSUE,
    Knob(("step_seconds",), 0.7),
    Knob(("prefill_step_seconds",), 0.8),
    Knob(("sequence_seconds",), 0.8),
    Knob(("decode_scale", "kernel_gap_seconds", "exchange_seconds"), 0.3),
    Knob(("decode_attention_scale",), 0.4),
    Knob(("prefill_scale", "prefill_attention_scale"), 0.3),
    Knob(("prefill_attention_scale",), 0.4),
    Knob(("request_seconds", "intake_seconds"), 0.8),
    Knob(("delay_seconds", "prompt_token_seconds"), 0.8),
)
_DEPLOYMENT_NOISE = 0.03
_SCOUTS = 5  # runs on which every first guess is followed


def fit_deployment(observations: Sequence[Observation], start: Constants) -> Constants:
    """The runs are all of one deployment."""
    family = observations[0].family
    # A step takes the longer of the host's and the device's time, so the shorter has no slope to follow.
    guesses = [{}, {_ISSUE: 1.7}, {_ISSUE: 0.6}]
    some = observations[:: math.ceil(len(observations) / _SCOUTS)]
    found = fit(some, {family: start}, _DEPLOYMENT_KNOBS, _DEPLOYMENT_NOISE, guesses)
    if len(some) < len(observations):
        found = fit(observations, found, _DEPLOYMENT_KNOBS, _DEPLOYMENT_NOISE)
    return found[family]

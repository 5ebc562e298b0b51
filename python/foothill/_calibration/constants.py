"""The constants of one machine, which carry its measurements over to shapes and kernels that were never timed."""

import collections
import hashlib
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from foothill import _core
from foothill._calibration.readers import tiles

MOST_SHAPES = 900
_NOTABLE = 1.05


class Timed(NamedTuple):
    type: str
    work: _core.Work
    seconds: float


def built_in() -> dict[str, float]:
    return {name: value for name, (value, _, _) in _core.constants().items()}


def _sample(timed: Sequence[Timed]) -> list[Timed]:
    """Each type of kernel gets the same room, so that a common one cannot crowd out the others."""
    types = collections.defaultdict(list)
    for each in timed:
        if each.work.kind != tiles.FAMILY:  # no constant prices it
            types[each.type, each.work.kind].append(each)
    room = max(1, MOST_SHAPES // max(1, len(types)))
    chosen = [own[len(own) * place // room] for own in types.values() if len(own) > room for place in range(room)]
    return [*chosen, *(each for own in types.values() if len(own) <= room for each in own)][:MOST_SHAPES]


def fit(chip: _core.Chip, timed: Sequence[Timed], start: Mapping[str, float]) -> dict[str, float]:
    """Those that leave their values in `start`."""
    from foothill._calibration import fitting  # numpy is slow to import

    sample = _sample(timed)
    found = fitting.fit_machine(chip, [each.work for each in sample], [each.seconds for each in sample], start)
    return {name: float(f"{value:.4g}") for name, value in found.items() if abs(value - start[name]) > 1e-3 * value}


def fingerprint(chip: _core.Chip, timed: Sequence[Timed], constants: object) -> str:
    """Changes with the measurements, the model's constants and formulas, and the fitted `constants`."""
    sample = _sample(timed)
    predicted = _core.CostModel(chip).call_seconds([each.work for each in sample])
    ratios = [f"{seconds / each.seconds:.4g}" for seconds, each in zip(predicted, sample, strict=True)]
    return hashlib.sha256(repr((_core.constants(), ratios, constants)).encode()).hexdigest()[:16]


def moved(constants: Mapping[str, float]) -> dict[str, Any]:
    """For a report: those that moved by more than a little, the furthest first."""
    usual = built_in()
    far = {name: abs(math.log(value / usual[name])) for name, value in constants.items()}
    names = sorted((name for name in far if far[name] > math.log(_NOTABLE)), key=lambda name: -far[name])
    return {name: {"built_in": usual[name], "fitted": constants[name]} for name in names}

"""Fits the cost model's constants to measured kernels.

    python tools/fit_costs.py 910B2=benchmarks/ 910B1=kernel_details.csv [--write]

Prints the constants, and the errors before and after. --write puts them into src/launch/constants.h.
A constant that no row depends on keeps its value.
"""

import argparse
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from foothill import _chips, _core
from foothill._calibration import calibrate, compare, kernels, profiles
from foothill._io.errors import InputError

HEADER = Path(__file__).parent.parent / "src/launch/constants.h"
OUTLIER = 0.05  # an error beyond this counts linearly, not squared
MOST_ROWS = 10  # a shape counts once for each of its rows, up to so many

# A constant is fitted in the first stage whose rows depend on it, so that a layer cannot bend its parts' constants.
STAGES = (
    ("matmul", "vector", "row-wise", "reduction"),
    ("prefill attention", "decode attention"),
    ("W8A8 linear", "quantisation"),
    ("expert MLP", "grouped matmul"),
)


class Sample(NamedTuple):
    chip: str
    kernel: kernels.Kernel
    work: _core.Work
    seconds: float
    rows: int


def read(chip: str, path: str) -> list[Sample]:
    calibration, _ = calibrate.measure(profiles.files_under(path), _chips.resolve(chip))
    return [
        Sample(chip, kernel, kernels.work_of(kernel), timing.microseconds / 1e6, timing.rows)
        for kernel, timing in calibration.timings.items()
    ]


def read_all(data: Sequence[str]) -> list[Sample]:
    if not all("=" in item for item in data):
        raise InputError("give each file or folder as CHIP=PATH")
    return sorted((sample for item in data for sample in read(*item.split("=", 1))), key=lambda sample: sample.chip)


def ratios(samples: Sequence[Sample], constants: Mapping[str, float]) -> np.ndarray:
    """Of predicted to measured, with the samples of each chip together."""
    found = []
    for chip in dict.fromkeys(sample.chip for sample in samples):
        own = [sample for sample in samples if sample.chip == chip]
        predicted = _core.CostModel(_chips.resolve(chip), constants).call_seconds([sample.work for sample in own])
        found.append(np.array(predicted) / [sample.seconds for sample in own])
    return np.concatenate(found)


def _depended_on(samples: Sequence[Sample], values: Mapping[str, float]) -> set[str]:
    before = ratios(samples, values)
    return {name for name in values if not np.array_equal(before, ratios(samples, {**values, name: values[name] / 2}))}


def _solve(samples: Sequence[Sample], values: Mapping[str, float], free: Sequence[str]) -> dict[str, float]:
    def constants(logs: np.ndarray) -> dict[str, float]:
        return {**values, **dict(zip(free, np.exp(logs), strict=True))}

    each_row = np.repeat(np.arange(len(samples)), [min(sample.rows, MOST_ROWS) for sample in samples])
    low, high = (np.log([_core.constants()[name][side] for name in free]) for side in (1, 2))
    first = np.clip(np.log([values[name] for name in free]), low + 1e-3, high - 1e-3)
    best = least_squares(
        lambda logs: np.log(ratios(samples, constants(logs)))[each_row],
        first,
        bounds=(low, high),
        loss="soft_l1",
        f_scale=OUTLIER,
        max_nfev=60,
        ftol=1e-5,
    )
    return {name: float(f"{value:.3g}") for name, value in constants(best.x).items()}


def fit(samples: Sequence[Sample]) -> dict[str, float]:
    values = {name: value for name, (value, _, _) in _core.constants().items()}
    settled: set[str] = set()
    for kinds in STAGES:
        own = [sample for sample in samples if sample.work.kind in kinds]
        if own and (free := sorted(_depended_on(own, values) - settled)):
            values = _solve(own, values, free)
            settled.update(free)
    return values


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="+", metavar="CHIP=PATH")
    parser.add_argument("--write", action="store_true")
    arguments = parser.parse_args()
    try:
        samples = read_all(arguments.data)
    except InputError as error:
        parser.error(str(error))
    fitted = fit(samples)
    for name, value in fitted.items():
        print(f"{name:<32}{_core.constants()[name][0]:>10g} -> {value:g}")
    for kind in sorted({sample.work.kind for sample in samples}):
        own = [sample for sample in samples if sample.work.kind == kind]
        old, new = (compare.errors(list(ratios(own, constants))) for constants in ({}, fitted))
        changes = (f"{key.replace('_', ' ')} {old[key]:.1%} -> {new[key]:.1%}" for key in ("median_error", "p90_error"))
        print(f"{kind:<20}{len(own):>6} shapes: {', '.join(changes)}")
    if arguments.write:
        HEADER.write_text(
            re.sub(
                r"(?<=  double )(\w+) = [^;]+", lambda found: f"{found[1]} = {fitted[found[1]]:g}", HEADER.read_text()
            )
        )


if __name__ == "__main__":
    main()

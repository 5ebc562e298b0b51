"""Prints the cost model's errors on a machine that it was fitted to, for sizes that it was not.

    python tools/validate_costs.py measured/index.csv 910B2=benchmarks/

For each dimension of the layer benchmarks in turn, every third of its values is left out, three times over. The
constants are fitted to all the rest, and a calibration to the rest of the benchmarks. The errors are pooled.
"""

import argparse
import collections
from collections.abc import Iterator, Mapping

import fit_costs
import measured_cases
import numpy as np
from measured_cases import Case

from foothill import _chips
from foothill._calibration import compare, constants, kernels, store
from foothill._io.errors import InputError

PARTS = 3
_SIZES = {"tokens": "tokens", "length": "tokens", "hidden": "K", "expert_size": "N", "batch": "batch", "heads": "heads"}


def dimensions(kernel: kernels.Kernel) -> dict[str, float]:
    if kernel.sizes:
        return {_SIZES[name]: size for name, size in kernel.sizes if name in _SIZES}
    (rows, depth), (_, columns) = kernels.shapes_of(kernel.input_shapes)[0], kernels.shapes_of(kernel.output_shapes)[0]
    return {"tokens": rows, "K": depth, "N": columns}


def folds(layers: Mapping[Case, kernels.Kernel]) -> Iterator[list[Case]]:
    """The cases to leave out."""
    described = {case: dimensions(kernel) for case, kernel in layers.items()}
    for dimension in sorted({name for sizes in described.values() for name in sizes}):
        values = collections.defaultdict(set)
        for case, sizes in described.items():
            values[case.family].update([sizes[dimension]] if dimension in sizes else [])
        for part in range(PARTS):
            chosen = {family: set(sorted(each)[part::PARTS]) for family, each in values.items()}
            yield [case for case, sizes in described.items() if sizes.get(dimension) in chosen[case.family]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="+", metavar="INDEX | CHIP=PATH")
    try:
        cases = [case for case in measured_cases.read(parser.parse_args().data) if case.works]
    except (InputError, OSError) as error:
        parser.error(str(error))
    layers = {case: case.kernel for case in cases if case.kernel and case.kernel.layer}
    if len({case.chip for case in layers}) != 1:
        parser.error("give the layer benchmarks of one chip")
    chip = _chips.resolve(next(iter(layers)).chip)

    ratios: dict[str, tuple[list[float], list[float]]] = collections.defaultdict(lambda: ([], []))
    for tests in folds(layers):
        unseen = set(tests)
        fitted = fit_costs.fit([case for case in cases if case not in unseen], constants.built_in())
        timings = {kernel: store.Timing(case.seconds * 1e6, 1) for case, kernel in layers.items() if case not in unseen}
        costs = store.Calibration(chip, [], timings).cost_model(chip, fitted)
        for case, plain in zip(tests, np.exp(fit_costs.predictor(tests)(fitted)), strict=True):
            ratios[case.family][0].append(plain)
            ratios[case.family][1].append(sum(costs.call_seconds(case.works)) / case.seconds)
    counts = collections.Counter(case.family for case in layers)
    print("| family | shapes | built-in: median | p90 | calibrated: median | p90 |\n|---|--:|--:|--:|--:|--:|")
    for family, both in sorted(ratios.items()):
        errors = (f"{compare.errors(each)[key]:.1%}" for each in both for key in ("median_error", "p90_error"))
        print(f"| {family} | {counts[family]} | {' | '.join(errors)} |")


if __name__ == "__main__":
    main()

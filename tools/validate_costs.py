"""Prints the cost model's errors on measurements that it was not fitted to.

    python tools/validate_costs.py 910B2=benchmarks/ 910B1=kernel_details.csv

For each dimension in turn, every third of its values is left out, three times over. The constants are fitted to the
rest, and so is a calibration. The errors on all that was left out are pooled. A profile's kernels have no named
dimensions, so a third of its shapes is left out.
"""

import argparse
import collections
from collections.abc import Iterator, Sequence

import fit_costs
from fit_costs import Sample

from foothill import _chips
from foothill._calibration import compare, kernels, store
from foothill._io.errors import InputError

PARTS = 3
_SIZES = {"tokens": "tokens", "length": "tokens", "hidden": "K", "expert_size": "N", "batch": "batch", "heads": "heads"}


def family(sample: Sample) -> str:
    if not sample.kernel.layer:
        return "profile: " + ("vector kernels" if sample.work.cube_flops == 0 else sample.work.kind)
    return sample.work.kind + (f", {sample.work.dtype}" if sample.work.kind == "expert MLP" else "")


def dimensions(sample: Sample) -> dict[str, object]:
    kernel = sample.kernel
    if not kernel.layer:
        return {"shape": kernel}
    if kernel.sizes:
        return {_SIZES[name]: size for name, size in kernel.sizes if name in _SIZES}
    (rows, depth), (_, columns) = kernels.shapes_of(kernel.input_shapes)[0], kernels.shapes_of(kernel.output_shapes)[0]
    return {"tokens": rows, "K": depth, "N": columns}


def folds(samples: Sequence[Sample]) -> Iterator[set[int]]:
    """The places of the samples to leave out."""
    described = [(family(sample), dimensions(sample)) for sample in samples]
    for dimension in sorted({name for _, sizes in described for name in sizes}):
        values = collections.defaultdict(set)
        for name, sizes in described:
            values[name].update([sizes[dimension]] if dimension in sizes else [])
        for part in range(PARTS):
            chosen = {name: set(sorted(each)[part::PARTS]) for name, each in values.items()}
            yield {place for place, (name, sizes) in enumerate(described) if sizes.get(dimension) in chosen[name]}


def held_out(samples: Sequence[Sample]) -> dict[str, tuple[list[float], list[float]]]:
    """Ratios of predicted to measured by family: built-in, and calibrated."""
    found: dict[str, tuple[list[float], list[float]]] = collections.defaultdict(lambda: ([], []))
    for left_out in folds(samples):
        kept = [sample for place, sample in enumerate(samples) if place not in left_out]
        constants = fit_costs.fit(kept)
        for name in {samples[place].chip for place in left_out}:
            chip = _chips.resolve(name)
            tests = [samples[place] for place in sorted(left_out) if samples[place].chip == name]
            timings = {sample.kernel: store.Timing(sample.seconds * 1e6, 1) for sample in kept if sample.chip == name}
            costs = store.Calibration(chip, [], timings).cost_model(chip, constants)
            calibrated = costs.call_seconds([sample.work for sample in tests])
            for sample, ratio, seconds in zip(tests, fit_costs.ratios(tests, constants), calibrated, strict=True):
                found[family(sample)][0].extend([ratio] * sample.rows)
                found[family(sample)][1].extend([seconds / sample.seconds] * sample.rows)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="+", metavar="CHIP=PATH")
    try:
        samples = fit_costs.read_all(parser.parse_args().data)
    except InputError as error:
        parser.error(str(error))
    counts = collections.Counter(family(sample) for sample in samples for _ in range(sample.rows))
    print("| family | rows | built-in: median | p90 | calibrated: median | p90 |\n|---|--:|--:|--:|--:|--:|")
    for name, ratios in sorted(held_out(samples).items()):
        errors = (f"{compare.errors(each)[key]:.1%}" for each in ratios for key in ("median_error", "p90_error"))
        print(f"| {name} | {counts[name]} | {' | '.join(errors)} |")


if __name__ == "__main__":
    main()

"""Fits the cost model's constants to measured kernels and calls, and tests them on what the fit has not seen.

    python tools/fit_costs.py measured/index.csv 910B2=benchmarks/ 910B1=kernel_details.csv [--write]

Each source is predicted with constants that were fitted to the others. Where those hardly bear on a constant, as for
an operator that one source alone has, it is fitted to four fifths of the source's own shapes, five times over.
--write puts the constants of a fit to all into src/launch/constants.cpp, and the errors into src/cost/doubts.cpp.
"""

import argparse
import collections
import concurrent.futures
import math
import re
import statistics
import zlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

import measured_cases
import numpy as np
from measured_cases import Case

from foothill import _chips, _core
from foothill._calibration import constants, fitting
from foothill._io.errors import InputError

SOURCES = Path(__file__).parent.parent / "src"
FAMILY_CASES = 60  # a family of a source counts as no more, however many it has
MOST_SHAPES = 240  # of a family, for speed
PULL = 0.05
LEAST_WITNESSES = 10  # cases of other sources, for a constant to be fitted to them alone
FOLDS = 5
WITHIN = 0.25

Constants = Mapping[str, float]


class Miss(NamedTuple):
    log: float  # of predicted / measured
    is_foreign: bool  # no case of its own source was in the fit


class Doubt(NamedTuple):
    error: float  # the median
    # The 10th and 90th percentile of measured / predicted.
    low: float
    high: float


def predictor(cases: Sequence[Case]) -> Callable[[Constants], np.ndarray]:
    """Gives the logs of predicted / measured."""
    chips = {name: _chips.resolve(name) for name in {case.chip for case in cases}}
    works = {name: [work for case in cases if case.chip == name for work in case.works] for name in chips}
    owners = [at for name in chips for at, case in enumerate(cases) if case.chip == name for _ in case.works]
    measured = np.array([case.seconds * case.rounds for case in cases])

    def logs(values: Constants) -> np.ndarray:
        each = [_core.CostModel(chip, values).call_seconds(works[name]) for name, chip in chips.items()]
        return np.log(np.bincount(owners, np.concatenate(each)) / measured)

    return logs


def grouped(cases: Sequence[Case]) -> dict[tuple[str, str], list[Case]]:
    families = collections.defaultdict(list)
    for case in cases:
        families[case.source, case.family].append(case)
    return dict(sorted(families.items()))


def fit(cases: Sequence[Case], start: Constants, fixed: Constants = MappingProxyType({})) -> dict[str, float]:
    families = [own[:: math.ceil(len(own) / MOST_SHAPES)] for own in grouped(cases).values()]
    weights = np.concatenate([np.full(len(own), min(1.0, FAMILY_CASES / len(own))) for own in families])
    chosen = [case for own in families for case in own]
    weights *= fitting.weights_of([case.works[0] for case in chosen])
    logs = predictor(chosen)
    return {**fixed, **fitting.solve(lambda values: weights * logs({**fixed, **values}), start, PULL)}


def witnesses(cases: Sequence[Case], values: Constants) -> dict[str, np.ndarray]:
    """For each constant, which cases change by a twentieth or more when it doubles."""
    logs = predictor(cases)
    before = logs(values)
    return {name: abs(logs({**values, name: 2 * value}) - before) > 0.05 for name, value in values.items()}


def left_out(cases: Sequence[Case], fitted: Constants) -> dict[Case, Miss]:
    bearing, found = witnesses(cases, fitted), {}
    for source in sorted({case.source for case in cases}):
        inside = np.array([case.source == source for case in cases])
        own = [name for name, each in bearing.items() if each[inside].any() and each[~inside].sum() < LEAST_WITNESSES]
        # These start from the nearest power of three, so that no fit begins with what it must not know.
        rough = {name: 3.0 ** round(math.log(fitted[name], 3)) for name in own}
        rough = {name: float(np.clip(value, *_core.constants()[name][1:])) for name, value in rough.items()}
        others = [case for case in cases if case.source != source]
        shared = {name: value for name, value in fit(others, {**fitted, **rough}).items() if name not in own}
        needy = np.any([np.zeros(len(cases), bool), *(bearing[name] for name in own)], axis=0)
        folds = np.array([zlib.crc32(case.name.encode()) % FOLDS for case in cases])
        for fold in range(FOLDS):
            seen = [cases[at] for at in np.flatnonzero(needy & ~(inside & (folds == fold)))]
            values = fit(seen, rough, shared) if seen else {**shared, **rough}
            if places := np.flatnonzero(inside & (folds == fold)).tolist():
                logs = predictor([cases[at] for at in places])(values)
                found |= {cases[at]: Miss(log, not needy[at]) for at, log in zip(places, logs, strict=True)}
    return found


def kind_of(case: Case) -> str:
    costs = _core.CostModel(_chips.resolve(case.chip))
    chief = max(case.works, key=lambda work: costs.price(work).seconds)
    return chief.kind + " of few rows" * chief.has_few_rows


def pooled(by_source: Mapping[str, Sequence[np.ndarray]]) -> np.ndarray:
    """A user's machine is a further source, so each counts alike, unless it has few cases."""
    sizes = [10 * min(len(each), LEAST_WITNESSES) for each in by_source.values()]
    pairs = zip(by_source.values(), sizes, strict=True)
    return np.concatenate([np.quantile(each, (np.arange(size) + 0.5) / size) for each, size in pairs])


def doubts_of(misses: Mapping[Case, Miss]) -> dict[str, Doubt]:
    """A case says little of other machines if its source was in the fit, or alone has its kind.

    It then gets on top how far whole sources missed.
    """
    foreign = collections.defaultdict(list)
    for case, miss in misses.items():
        if miss.is_foreign:
            foreign[case.source].append(np.array(miss.log))
    apart = np.quantile(pooled(foreign), np.arange(0.025, 1, 0.05))
    kind_by_case = {case: kind_of(case) for case in misses}
    counts = collections.Counter((kind, case.source) for case, kind in kind_by_case.items())
    sources = collections.Counter(kind for (kind, _), count in counts.items() if count >= LEAST_WITNESSES)
    kinds: dict[str, dict[str, list[np.ndarray]]] = collections.defaultdict(lambda: collections.defaultdict(list))
    for case, kind in kind_by_case.items():
        is_telling = misses[case].is_foreign and sources[kind] > 1
        kinds[kind][case.source].append(misses[case].log + apart * (not is_telling))
    found = {}
    for kind, by_source in sorted(kinds.items()):
        logs = pooled(by_source)
        low, high = np.exp(-np.quantile(logs, [0.9, 0.1]))
        found[kind] = Doubt(float(np.median(abs(np.expm1(logs)))), min(1, low), max(1, high))
    return found


def write(fitted: Constants, doubts: Mapping[str, Doubt]) -> None:
    def pace(found: re.Match[str]) -> str:
        parts = (fitted.get(f"{found[1]}_{part}", 0) for part in ("startup_us", "op_cost", "row_cycles"))
        return f'{{"{found[1]}", {{{", ".join(f"{part:g}" for part in parts)}}}'

    def row(found: re.Match[str]) -> str:
        figures = ", ".join(f"{figure:.2g}" for figure in doubts.get(found[2], ()))
        return f"{{{figures}{found[1]}{found[2]}" if figures else found[0]

    path = SOURCES / "launch/constants.cpp"
    text = re.sub(r'\{"(\w+)", [\d.e+]+,', lambda found: f'{{"{found[1]}", {fitted[found[1]]:g},', path.read_text())
    path.write_text(re.sub(r'\{"(\w+)", \{[^}]+\}', pace, text))
    path = SOURCES / "cost/doubts.cpp"
    path.write_text(re.sub(r"\{[\d., ]+(\}\}[,;] +// )(.+)", row, path.read_text()))


def report(everything: Sequence[Case], misses: Mapping[Case, Miss]) -> None:
    print("| source | family | cases | median error | within 25% |\n|---|---|--:|--:|--:|")
    shares = []
    for (source, family), own in grouped(everything).items():
        errors = [abs(math.expm1(misses[case].log)) if case.works else math.inf for case in own]
        shares.append(sum(error <= WITHIN for error in errors) / len(own))
        print(f"| {source} | {family} | {len(own)} | {statistics.median(errors):.0%} | {shares[-1]:.0%} |")
    print(f"| mean of the {len(shares)} families | | {len(everything)} | | {statistics.mean(shares):.0%} |")


def study(data: Sequence[str]) -> tuple[Constants, dict[str, Doubt]]:
    tested = measured_cases.read([item for item in data if "=" not in item])
    cases = [case for case in tested + measured_cases.read([item for item in data if "=" in item]) if case.works]
    fitted = {name: float(f"{value:.3g}") for name, value in fit(cases, constants.built_in()).items()}
    misses = left_out(cases, fitted)
    report(tested, misses)
    doubts = doubts_of(misses)
    print("\n| kind of kernel | expected error | measured / predicted |\n|---|--:|--:|")
    for kind, (error, low, high) in doubts.items():
        print(f"| {kind} | {error:.0%} | {low:.2f} to {high:.2f} |")
    return fitted, doubts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="+", metavar="INDEX | CHIP=PATH", help="the sources of an index are listed")
    parser.add_argument("--write", action="store_true")
    arguments = parser.parse_args()
    # Calls are replayed without values, and such a process replaces no file.
    with concurrent.futures.ProcessPoolExecutor(1) as apart:
        try:
            fitted, doubts = apart.submit(study, arguments.data).result()
        except (InputError, OSError) as error:
            parser.error(str(error))
    if arguments.write:
        write(fitted, doubts)


if __name__ == "__main__":
    main()

"""`foothill compare`, for kernel timings."""

import collections
import statistics
from collections.abc import Sequence

from foothill import _chips, _core
from foothill._calibration import profiles
from foothill._calibration.kernels import Kernel, Unusable, work_of
from foothill._io.errors import InputError
from foothill._io.reading import Json

FORMAT = 1


def errors(ratios: Sequence[float]) -> Json:
    """`ratios` are of predicted to measured."""
    if not ratios:
        return {"predicted_rows": 0, "median_error": None, "p90_error": None, "median_ratio": None}
    misses = sorted(abs(ratio - 1) for ratio in ratios)
    return {
        "predicted_rows": len(ratios),
        "median_error": statistics.median(misses),
        "p90_error": statistics.quantiles(misses, n=10, method="inclusive")[-1] if len(misses) > 1 else misses[0],
        "median_ratio": statistics.median(ratios),
    }


def _predict(costs: _core.CostModel, kernel: Kernel) -> Json:
    try:
        work = work_of(kernel)
    except Unusable as reason:
        return {"family": None, "predicted": None, "reason": str(reason)}
    price = costs.price(work)
    times = {"duration_us": (price.seconds + price.call) * 1e6, "host_us": price.call * 1e6}
    return {"family": work.kind, "predicted": {**times, "source": price.source, "expected_error": price.error}}


def compare(files: Sequence[str], costs: _core.CostModel, may_be_empty: bool = False) -> Json:
    predictions: dict[Kernel, Json] = {}
    rows: list[Json] = []
    ratios: dict[str, list[float]] = collections.defaultdict(list)
    for row in (row for path in files for row in profiles.rows_of(path)):
        if row.problem:
            found: Json = {"family": None, "predicted": None, "reason": row.problem}
        else:
            found = predictions.get(row.kernel) or predictions.setdefault(row.kernel, _predict(costs, row.kernel))
        if found["predicted"]:
            ratios[found["family"]].append(found["predicted"]["duration_us"] / row.microseconds)
        where = {"file": row.path, "line": row.line, "kernel": row.kernel.type, "shapes": row.kernel.input_shapes}
        rows.append({**where, **found, "measured": {"duration_us": row.microseconds}})
    if not rows and not may_be_empty:
        raise InputError(f"{', '.join(files[:3])}: there are no rows under the header")
    return {
        "format": FORMAT,
        "kind": "kernels",
        "device": _chips.describe(costs.chip),
        "rows": rows,
        "summary": {
            "rows": len(rows),
            **errors([ratio for each in ratios.values() for ratio in each]),
            "families": {family: errors(each) for family, each in sorted(ratios.items())},
            "sources": dict(
                sorted(collections.Counter(row["predicted"]["source"] for row in rows if row["predicted"]).items())
            ),
            "skipped": dict(sorted(collections.Counter(row["reason"] for row in rows if not row["predicted"]).items())),
        },
    }

"""`foothill compare`, for kernel timings."""

import collections
import statistics
from collections.abc import Callable, Sequence

from foothill import _chips, _core
from foothill._calibration import kernels, launches, profiles
from foothill._calibration.kernels import Kernel, Unusable
from foothill._calibration.readers import tiles
from foothill._calibration.rows import unknown_kernels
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
        works, assumed = kernels.read(kernel)
    except Unusable as reason:
        return {"family": None, "predicted": None, "reason": str(reason)}
    price = _core.Price()
    for work in works:
        price.add(costs.price(work))
    if works[0].kind == tiles.FAMILY and price.source == "analytic":
        return {"family": None, "predicted": None, "reason": "tile kernels, whose schedule only `foothill run` gives"}
    predicted = {
        "duration_us": (price.seconds + price.call) * 1e6,
        "duration_range_us": [(each + price.call) * 1e6 for each in (price.low, price.high)],
        "host_us": price.call * 1e6,
        "source": price.source,
        "expected_error": price.error,
        "unbacked_share": 1.0 if assumed else round(price.unbacked / (price.seconds or 1), 4),
        "assumed": assumed or None,
    }
    return {"family": works[0].kind if len(works) == 1 else "several in one", "predicted": predicted}


def _scores(rows: Sequence[Json]) -> Json:
    pairs = [(row["predicted"], row["measured"]["duration_us"]) for row in rows]
    inside = sum(each["duration_range_us"][0] <= measured <= each["duration_range_us"][1] for each, measured in pairs)
    return {
        **errors([each["duration_us"] / measured for each, measured in pairs]),
        "in_range_share": inside / len(pairs) if pairs else None,
        "unbacked_rows": sum(each["unbacked_share"] > 0.5 for each, _ in pairs),
    }


def _grouped(rows: Sequence[Json], key: Callable[[Json], str]) -> dict[str, list[Json]]:
    groups = collections.defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return dict(sorted(groups.items()))


def _summary(rows: Sequence[Json]) -> Json:
    """What rests on an assumption, such as a bound, says nothing of the model, and is scored apart."""
    scored = [row for row in rows if row["predicted"] and not row["predicted"]["assumed"]]
    assumed = [row for row in rows if row["predicted"] and row["predicted"]["assumed"]]
    return {
        "rows": len(rows),
        **_scores(scored),
        "families": {name: _scores(each) for name, each in _grouped(scored, lambda row: row["family"]).items()},
        "assumed": {
            name: _scores(each) for name, each in _grouped(assumed, lambda row: row["predicted"]["assumed"]).items()
        },
        "sources": dict(sorted(collections.Counter(row["predicted"]["source"] for row in scored).items())),
        "skipped": dict(sorted(collections.Counter(row["reason"] for row in rows if not row["predicted"]).items())),
    }


def compare(files: Sequence[str], costs: _core.CostModel, may_be_empty: bool = False) -> Json:
    predictions: dict[Kernel, Json] = {}
    rows: list[Json] = []
    totals: dict[Kernel, float] = collections.defaultdict(float)
    for row in profiles.rows_in(files):
        if row.problem:
            found: Json = {"family": None, "predicted": None, "reason": row.problem}
        else:
            found = predictions.get(row.kernel) or predictions.setdefault(row.kernel, _predict(costs, row.kernel))
            totals[row.kernel] += row.microseconds or 0
        where = {"file": row.path, "line": row.line, "kernel": row.kernel.type, "shapes": _shapes(row.kernel)}
        rows.append({**where, **found, "measured": {"duration_us": row.microseconds}})
    host = launches.compared(files, costs)
    if not (rows or host or may_be_empty):
        raise InputError(f"{', '.join(files[:3])}: there are no rows under the header")
    return {
        "format": FORMAT,
        "kind": "kernels",
        "device": _chips.describe(costs.chip),
        "rows": rows,
        "launches": host,
        "summary": {**_summary(rows), "unknown_kernels": unknown_kernels(totals.items())},
    }


def _shapes(kernel: Kernel) -> str:
    """A collective has sizes instead."""
    return kernel.input_shapes or ", ".join(f"{name} {size}" for name, size in kernel.sizes)

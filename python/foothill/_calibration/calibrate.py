"""`foothill calibrate`, for kernel timings."""

import collections
import statistics
from collections.abc import Sequence
from typing import Any

from foothill import _core
from foothill._calibration import profiles, store
from foothill._calibration.kernels import Kernel, Unusable, work_of
from foothill._errors import InputError

# Every command that uses a calibration reads all of it, at about 50,000 shapes a second.
MAX_SHAPES = 100_000


def measure(files: Sequence[str], chip: _core.Chip) -> tuple[store.Calibration, dict[str, Any]]:
    """The calibration, and a report of what went into it."""
    seen: dict[Kernel, list[float]] = collections.defaultdict(list)
    skipped: collections.Counter[str] = collections.Counter()
    for path in files:
        for row in profiles.rows_of(path):
            if row.problem or row.microseconds is None:
                skipped[row.problem or ""] += 1
            else:
                seen[row.kernel].append(row.microseconds)

    analytic = _core.CostModel(chip)
    timings: dict[Kernel, store.Timing] = {}
    ratios: dict[str, list[float]] = collections.defaultdict(list)
    for kernel, times in sorted(seen.items(), key=lambda item: -sum(item[1])):
        try:
            if len(timings) == MAX_SHAPES:
                raise Unusable(f"beyond the {MAX_SHAPES:,} shapes that took most time")
            work = work_of(kernel)
        except Unusable as reason:
            skipped[str(reason)] += len(times)
            continue
        timings[kernel] = store.Timing(statistics.median(times), len(times))
        ratios[work.kind].append(timings[kernel].microseconds / 1e6 / analytic.call_seconds([work])[0])
    if not timings:
        reasons = "; ".join(f"{count:,} skipped: {reason}" for reason, count in skipped.items()) or "there are no rows"
        raise InputError(f"{', '.join(files[:3])}: no row can be used ({reasons})")
    report = {
        "device": chip.name,
        "rows": sum(timing.rows for timing in timings.values()),
        "shapes": len(timings),
        "families": {
            name: {"shapes": len(each), "median_ratio": statistics.median(each)}
            for name, each in sorted(ratios.items())
        },
        "skipped": dict(sorted(skipped.items())),
    }
    return store.Calibration(chip, [file.rpartition("/")[2] for file in files], dict(sorted(timings.items()))), report

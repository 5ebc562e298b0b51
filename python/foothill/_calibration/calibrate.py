"""`foothill calibrate`, for kernel timings."""

import collections
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from foothill import _core
from foothill._calibration import launches, profiles, store
from foothill._calibration.kernels import Kernel, Unusable, work_of
from foothill._calibration.readers import tiles
from foothill._calibration.rows import unknown_kernels
from foothill._io.errors import InputError

# Every command that uses a calibration reads all of it, at about 50,000 shapes a second.
MAX_SHAPES = 100_000


def _pooled(earlier: Mapping[Kernel, store.Timing], new: Mapping[Kernel, store.Timing]) -> dict[Kernel, store.Timing]:
    pooled = {**earlier, **new}
    for kernel in earlier.keys() & new.keys():
        if (one := earlier[kernel]) != (other := new[kernel]):  # or it is the same file again
            rows = one.rows + other.rows
            pooled[kernel] = store.Timing((one.microseconds * one.rows + other.microseconds * other.rows) / rows, rows)
    return dict(sorted(pooled.items()))


def measure(
    files: Sequence[str],
    chip: _core.Chip,
    earlier: store.Calibration | None = None,
    out: str = "",
    may_be_empty: bool = False,
) -> tuple[store.Calibration, dict[str, Any]]:
    """The `earlier` calibration, of the folder `out`, with these files added; and a report of what they had."""
    earlier = earlier or store.Calibration(chip, [], {})
    if not store.is_alike(chip, earlier.chip):
        raise InputError(f"--out {out}: it has timings of {earlier.chip.name}; give {chip.name} a folder of its own")
    room = MAX_SHAPES - len(earlier.timings)
    seen: dict[Kernel, list[float]] = collections.defaultdict(list)
    skipped: collections.Counter[str] = collections.Counter()
    for row in profiles.rows_in(files):
        if row.problem or row.microseconds is None:
            skipped[row.problem or ""] += 1
        else:
            seen[row.kernel].append(row.microseconds)

    analytic = _core.CostModel(chip)
    timings: dict[Kernel, store.Timing] = {}
    ratios: dict[str, list[float]] = collections.defaultdict(list)
    for kernel, times in sorted(seen.items(), key=lambda item: -sum(item[1])):
        try:
            if room <= 0 and kernel not in earlier.timings:
                raise Unusable(f"beyond the {MAX_SHAPES:,} shapes that took most time")
            work = work_of(kernel)
        except Unusable as reason:
            skipped[str(reason)] += len(times)
            continue
        room -= kernel not in earlier.timings
        timings[kernel] = store.Timing(statistics.median(times), len(times))
        ratios[work.kind].append(timings[kernel].microseconds / 1e6 / analytic.call_seconds([work])[0])
    launched = launches.compared(files, analytic)
    host = {"host_dispatch_seconds": min(1, chip.host_dispatch_seconds / launched["median_ratio"])} if launched else {}
    unknown = unknown_kernels((kernel, sum(times)) for kernel, times in seen.items())
    if not (timings or host or may_be_empty):
        reasons = "; ".join(f"{count:,} skipped: {reason}" for reason, count in skipped.items()) or "there are no rows"
        reasons += f"; unknown: {', '.join(list(unknown)[:5])}" if unknown else ""
        raise InputError(f"{', '.join(files[:3])}: no row can be used ({reasons})")
    report = {
        "device": chip.name,
        "rows": sum(timing.rows for timing in timings.values()),
        "shapes": len(timings),
        "earlier_shapes": len(earlier.timings),
        "families": {
            name: {"shapes": len(each), "median_ratio": None if name == tiles.FAMILY else statistics.median(each)}
            for name, each in sorted(ratios.items())
        },
        "skipped": dict(sorted(skipped.items())),
        "unknown_kernels": unknown,
        "host": host,
    }
    names = list(dict.fromkeys([*earlier.files, *(file.rpartition("/")[2] for file in files)]))
    return store.Calibration(chip, names, _pooled(earlier.timings, timings), {**earlier.host, **host}), report

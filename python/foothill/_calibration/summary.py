"""Calibrations and comparisons of kernels, for the terminal."""

from collections.abc import Iterator, Mapping
from typing import Any

from foothill._io.text import table
from foothill._io.units import counted, duration, percent

_MOST_LISTED = 20
_SOURCES = {"measured_share": "measured", "corrected_share": "corrected by nearby shapes", "analytic_share": "analytic"}


def rests_on(basis: Mapping[str, float]) -> str:
    shares = ", ".join(f"{percent(basis[key])} {words}" for key, words in _SOURCES.items() if basis[key])
    return f"{shares}; expect an error of about {basis['expected_error']:.0%} at the median"


def _skipped(report: Mapping[str, Any]) -> Iterator[str]:
    if skipped := report["skipped"]:
        yield f"Skipped {counted(sum(skipped.values()), 'row')}:"
        yield from table([[reason, f"{count:,}"] for reason, count in skipped.items()])
    if unknown := [[name, percent(each["time_share"])] for name, each in report["unknown_kernels"].items()]:
        rest = f" (the first {_MOST_LISTED}; --json lists all)" if len(unknown) > _MOST_LISTED else ""
        yield f"Unknown types, with their share of the kernels' time{rest}:"
        yield from table(unknown[:_MOST_LISTED])


def _moved(constants: Mapping[str, Mapping[str, float]]) -> Iterator[str]:
    rows = [[name, f"{each['built_in']:g}", f"{each['fitted']:.3g}"] for name, each in constants.items()]
    if rows:
        yield f"{counted(len(rows), 'constant')} of the model moved by over 5%; the furthest:"
        yield from table([["constant", "built-in", "fitted"], *rows[:5]])


def calibrated(report: Mapping[str, Any]) -> str:
    rows = [
        [name, f"{each['shapes']:,}", f"{each['median_ratio']:.2f}" if each["median_ratio"] else "-"]
        for name, each in report["families"].items()
    ]
    used = f"{counted(report['rows'], 'row')} of {counted(report['shapes'], 'kernel shape')}"
    earlier = f", beside {counted(count, 'shape')} from before" if (count := report["earlier_shapes"]) else ""
    lines = [
        f"Calibrated {report['device']} on {used}{earlier}",
        *table([["family", "shapes", "measured / built-in"], *rows]),
        *_moved(report["constants"]),
        *_skipped(report),
    ]
    if launch := report["host"].get("host_dispatch_seconds"):
        rate = report["host"].get("host_bytes_per_second")
        copies = f", and copies {rate / 1e9:.1f} GB/s" if rate else ""
        lines.append(f"The host takes {duration(launch)} for a launch{copies}")
    return "\n".join(lines)


def _errors(name: str, found: Mapping[str, Any]) -> list[str]:
    errors = (f"{found[key]:.1%}" for key in ("median_error", "p90_error"))
    inside = f"{found['in_range_share']:.0%}"
    return [name, f"{found['predicted_rows']:,}", *errors, f"{found['median_ratio']:.2f}", inside]


def _caveats(summary: Mapping[str, Any]) -> Iterator[str]:
    if count := summary["unbacked_rows"]:
        yield f"No measurement backs the times or the ranges of {counted(count, 'row')}"
    assumed = summary["assumed"].items()
    if rows := [[what, f"{each['predicted_rows']:,}", f"{each['median_ratio']:.2f}"] for what, each in assumed]:
        yield "Predicted only on an assumption, and not counted above:"
        yield from table([["assumed", "rows", "predicted / measured"], *rows])


def _launches(found: Mapping[str, Any] | None) -> Iterator[str]:
    if found:
        yield f"The host's {found['launches']:,} launches: median predicted / measured {found['median_ratio']:.2f}"
        rows = [
            [
                each["call"],
                f"{each['count']:,}",
                *(duration(each[key] / 1e6) for key in ("predicted_us", "measured_us")),
            ]
            for each in found["calls"][:5]
        ]
        yield from table([["most frequent", "launches", "predicted", "measured"], *rows])
        if found["unknown_calls"]:
            yield f"Launches of an unknown operator: {', '.join(found['unknown_calls'])}"


def compared(report: Mapping[str, Any]) -> str:
    summary = report["summary"]
    families = {**summary["families"], "all": summary} if summary["predicted_rows"] else {}
    header = ["family", "rows", "median error", "p90", "predicted / measured", "in range"]
    lines = [
        f"Predicted against measured kernel times on {report['device']['name']}",
        *table([header, *(_errors(name, found) for name, found in families.items())]),
        "Predictions: " + (", ".join(f"{count:,} {source}" for source, count in summary["sources"].items()) or "none"),
        *_caveats(summary),
        *_skipped(summary),
        *_launches(report["launches"]),
    ]
    return "\n".join(lines)

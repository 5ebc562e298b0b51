"""Calibrations and comparisons of kernels, for the terminal."""

from collections.abc import Iterator, Mapping
from typing import Any

from foothill._io.text import table
from foothill._io.units import counted, duration, percent

_SOURCES = {"measured_share": "measured", "corrected_share": "corrected by nearby shapes", "analytic_share": "analytic"}


def rests_on(basis: Mapping[str, float]) -> str:
    shares = ", ".join(f"{percent(basis[key])} {words}" for key, words in _SOURCES.items() if basis[key])
    return f"{shares}; expect an error of about {basis['expected_error']:.0%} at the median"


def _skipped(skipped: Mapping[str, int]) -> Iterator[str]:
    if skipped:
        yield f"Skipped {counted(sum(skipped.values()), 'row')}:"
        yield from table([[reason, f"{count:,}"] for reason, count in skipped.items()])


def _moved(constants: Mapping[str, Mapping[str, float]]) -> Iterator[str]:
    rows = [[name, f"{each['built_in']:g}", f"{each['fitted']:.3g}"] for name, each in constants.items()]
    if rows:
        yield f"{counted(len(rows), 'constant')} of the model moved by over 5%; the furthest:"
        yield from table([["constant", "built-in", "fitted"], *rows[:5]])


def calibrated(report: Mapping[str, Any]) -> str:
    rows = [[name, f"{each['shapes']:,}", f"{each['median_ratio']:.2f}"] for name, each in report["families"].items()]
    used = f"{counted(report['rows'], 'row')} of {counted(report['shapes'], 'kernel shape')}"
    earlier = f", beside {counted(count, 'shape')} from before" if (count := report["earlier_shapes"]) else ""
    lines = [
        f"Calibrated {report['device']} on {used}{earlier}",
        *table([["family", "shapes", "measured / built-in"], *rows]),
        *_moved(report["constants"]),
        *_skipped(report["skipped"]),
    ]
    if len(host := report["host"]) == 2:
        rate = host["host_bytes_per_second"] / 1e9
        lines.append(
            f"The host takes {duration(host['host_dispatch_seconds'])} for a launch, and copies {rate:.1f} GB/s"
        )
    return "\n".join(lines)


def _errors(name: str, found: Mapping[str, Any]) -> list[str]:
    errors = (f"{found[key]:.1%}" for key in ("median_error", "p90_error"))
    return [name, f"{found['predicted_rows']:,}", *errors, f"{found['median_ratio']:.2f}"]


def compared(report: Mapping[str, Any]) -> str:
    summary = report["summary"]
    families = {**summary["families"], "all": summary} if summary["predicted_rows"] else {}
    header = ["family", "rows", "median error", "p90", "predicted / measured"]
    lines = [
        f"Predicted against measured kernel times on {report['device']['name']}",
        *table([header, *(_errors(name, found) for name, found in families.items())]),
        "Predictions: " + (", ".join(f"{count:,} {source}" for source, count in summary["sources"].items()) or "none"),
        *_skipped(summary["skipped"]),
    ]
    return "\n".join(lines)

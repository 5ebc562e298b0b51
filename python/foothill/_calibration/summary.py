"""Calibrations and comparisons of kernels, for the terminal."""

from collections.abc import Iterator, Mapping
from typing import Any

from foothill._report.units import counted


def rests_on(basis: Mapping[str, float]) -> str:
    shares = [f"{share:.0%} {word}" for word, key in (("measured", "measured"), ("corrected by nearby measurements", "corrected"), ("analytic", "analytic")) if (share := basis[f"{key}_share"])]
    return f"{', '.join(shares)}; expect an error of about {basis['expected_error']:.0%}"


def _skipped(skipped: Mapping[str, int]) -> Iterator[str]:
    if skipped:
        yield f"Skipped {counted(sum(skipped.values()), 'row')}:"
        yield from (f"  {count:>9,}  {reason}" for reason, count in skipped.items())


def calibrated(report: Mapping[str, Any]) -> str:
    lines = [
        f"Calibrated {report['device']} on {counted(report['rows'], 'row')} of {counted(report['shapes'], 'kernel shape')}",
        f"  {'family':<20}{'shapes':>9}{'measured / built-in':>22}",
        *(f"  {name:<20}{each['shapes']:>9,}{each['median_ratio']:>22.2f}" for name, each in report["families"].items()),
        *_skipped(report["skipped"]),
    ]
    return "\n".join(lines)


def compared(report: Mapping[str, Any]) -> str:
    summary = report["summary"]
    table = {**summary["families"], "all": summary} if summary["predicted_rows"] else {}
    lines = [
        f"Predicted against measured kernel times on {report['device']['name']}",
        f"  {'family':<20}{'rows':>9}{'median error':>15}{'p90':>7}{'predicted / measured':>23}",
        *(f"  {name:<20}{each['predicted_rows']:>9,}{each['median_error']:>15.1%}{each['p90_error']:>7.1%}{each['median_ratio']:>23.2f}" for name, each in table.items()),
        "Predictions: " + (", ".join(f"{count:,} {source}" for source, count in summary["sources"].items()) or "none"),
        *_skipped(summary["skipped"]),
    ]
    return "\n".join(lines)

"""The changes from one report to another, and the gate on them."""

import collections
import math
from collections.abc import Iterator, Mapping

from foothill._diff.reports import Breakdown, Figure, Report, Source, name_of, read_report
from foothill._io.errors import InputError
from foothill._io.reading import Json

FORMAT = 1

_LONGEST_QUOTE = 40


def _change(before: float, after: float, unit: str) -> Json:
    """From nothing there is no percentage. It is rounded, so that a change of exactly the limit passes."""
    percent = 0.0 if before == after else round(100 * (after / before - 1), 9) if before else math.inf
    if unit in ("bytes", "count"):
        before, after = round(before), round(after)
    return {"before": before, "after": after, "change_percent": percent if math.isfinite(percent) else None}


def _figures(before: Mapping[str, Figure], after: Mapping[str, Figure], fail_above: float | None) -> Iterator[Json]:
    for name, new in after.items():
        old = before[name].value
        if old is None or new.value is None:
            continue
        change = _change(old, new.value, new.unit)
        percent = math.inf if change["change_percent"] is None else change["change_percent"]
        loss = new.worse * percent if new.worse else 0
        yield {
            "name": name,
            "title": new.title,
            "unit": new.unit,
            **change,
            "verdict": "worse" if loss > 0 else "better" if loss < 0 else None,
            "failed": fail_above is not None and loss > fail_above,
        }


def _breakdown(name: str, before: Breakdown, after: Breakdown) -> Json:
    names: dict[object, str] = {}
    amounts: dict[object, list[float]] = collections.defaultdict(lambda: [0.0, 0.0])
    for side, breakdown in enumerate((before, after)):
        # Costliest last, so that lines of the same text go by the place that matters most.
        for key, label, amount in sorted(breakdown.parts, key=lambda part: part[2]):
            names[key] = label
            amounts[key][side] += amount
    rows = [
        {"name": names[key], **_change(old, new, after.unit)}
        for key, (old, new) in amounts.items()
        if not math.isclose(old, new)
    ]
    rows.sort(key=lambda row: (-abs(row["after"] - row["before"]), row["name"]))
    return {"name": name, "title": after.title, "unit": after.unit, "rows": rows}


def _unlike(before: Report, after: Report) -> Iterator[str]:
    keys = [key for key in {**before.setup, **after.setup} if before.setup.get(key) != after.setup.get(key)]
    for key in keys:
        quotes = [str(report.setup.get(key)) for report in (before, after)]
        if max(map(len, quotes)) <= _LONGEST_QUOTE:
            yield f"the reports differ in {key}: {quotes[0]}, then {quotes[1]}"
        elif "device" not in keys or not key.startswith("device"):
            yield f"the reports differ in the {key}"


def diff(before: Source, after: Source, *, fail_above: float | None = None) -> Json:
    """Compares two reports of `run`, `estimate` or `simulate`, each a JSON file or its document.

    With `fail_above`, `passed` is false where predicted time or memory is worse by more than that percentage,
    or where the second report is of something broken.
    """
    if fail_above is not None and not 0 <= fail_above < math.inf:
        raise InputError(f"--fail-above {fail_above:g}: must be a percentage, from 0 up")
    names = name_of(before, "the first report"), name_of(after, "the second report")
    old, new = map(read_report, (before, after), names)
    if old.command != new.command:
        raise InputError(f"{names[0]} is a report of `{old.command}`, but {names[1]} is one of `{new.command}`")
    figures = list(_figures(old.figures, new.figures, fail_above))
    shared = [name for name in new.breakdowns if name in old.breakdowns]
    breakdowns = [_breakdown(name, old.breakdowns[name], new.breakdowns[name]) for name in shared]
    flaws = [f"{name}: {flaw}" for name, report in zip(names, (old, new), strict=True) for flaw in report.flaws]
    # What is broken may well be quick and small, and must not pass for that, whatever the baseline is.
    failures = [figure["title"] for figure in figures if figure["failed"]] + new.flaws * (fail_above is not None)
    return {
        "format": FORMAT,
        "kind": "diff",
        "command": new.command,
        "before": names[0],
        "after": names[1],
        "fail_above_percent": fail_above,
        "passed": not failures,
        "failures": failures,
        "figures": figures,
        "breakdowns": [breakdown for breakdown in breakdowns if breakdown["rows"]],
        "new_findings": [text for key, text in new.findings.items() if key not in old.findings],
        "gone_findings": [text for key, text in old.findings.items() if key not in new.findings],
        "notes": [*flaws, *_unlike(old, new)],
    }

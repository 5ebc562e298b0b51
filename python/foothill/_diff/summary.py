"""A diff, in words."""

from foothill._io.reading import Json
from foothill._io.text import table
from foothill._io.units import duration, figure, size

_MOST_ROWS = 5
_LONGEST_NAME = 120


def amount(value: float, unit: str) -> str:
    write = {"seconds": duration, "bytes": size, "count": figure}.get(unit)
    return write(value) if write else f"{figure(value)} {unit}"


def difference(row: Json, unit: str) -> str:
    return ("-" if row["after"] < row["before"] else "+") + amount(abs(row["after"] - row["before"]), unit)


def change(row: Json) -> str:
    percent = row["change_percent"]
    if not percent:
        return "new" if percent is None else "same"
    if percent == -100 or percent >= 1200:
        return "gone" if percent < 0 else f"x{1 + percent / 100:,.0f}"
    return f"{percent:+,.1f}%" if abs(percent) >= 0.1 else f"{percent:+.1g}%"


def headline(document: Json) -> str:
    limit = document["fail_above_percent"]
    moved = [f"{row['title']} {change(row)}" for row in document["figures"] if row["verdict"]]
    if limit is None:
        return ", ".join(moved) or "no change in predicted time or memory"
    if document["passed"]:
        return f"passed: nothing is more than {limit:g}% worse"
    changes = {row["title"]: f"{row['title']} {change(row)}" for row in document["figures"]}
    return f"failed at a limit of {limit:g}%: " + ", ".join(changes.get(what, what) for what in document["failures"])


def summary(document: Json) -> str:
    figures = [["", "before", "after", "change", ""]]
    for row in document["figures"]:
        amounts = (amount(row[side], row["unit"]) for side in ("before", "after"))
        figures.append([row["title"], *amounts, change(row), "FAILED" if row["failed"] else row["verdict"] or ""])
    lines = [f"From {document['before']} to {document['after']}", *table(figures)]
    for breakdown in document["breakdowns"]:
        rows = breakdown["rows"]
        lines += ["", breakdown["title"]]
        lines += [
            f"  {difference(row, breakdown['unit']):>12}{change(row):>10}  {row['name'][:_LONGEST_NAME]}"
            for row in rows[:_MOST_ROWS]
        ]
        if len(rows) > _MOST_ROWS:
            lines.append(f"  and {len(rows) - _MOST_ROWS:,} more; --json and --html list all")
    remarks = {"new": "new_findings", "gone": "gone_findings", "note": "notes"}
    lines += ["", *(f"{word}: {text}" for word, key in remarks.items() for text in document[key]), headline(document)]
    return "\n".join(lines)

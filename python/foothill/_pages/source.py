"""Source code, to show beside a finding or a cost."""

import collections
import linecache
import textwrap
from collections.abc import Iterable

from foothill._io.reading import Json
from foothill._report.finding import Named
from foothill._report.places import source_line, where

_CONTEXT = 2
_LONGEST_LINE = 300
_MOST_LINES = 300  # that have a figure beside them


def _text(file: str, line: int) -> str:
    return source_line(file, line).rstrip().expandtabs(4)[:_LONGEST_LINE]


def _around(file: str, lines: Iterable[int]) -> list[int]:
    near = {near for line in lines for near in range(line - _CONTEXT, line + _CONTEXT + 1)}
    return sorted(line for line in near if line > 0 and linecache.getline(file, line))


def excerpt(place: Json) -> list[Json]:
    """The place's lines, marked, among their neighbours."""
    first: int = place["line"]
    marked = range(first, min(place.get("last_line", first), first + 10) + 1)
    numbers = _around(place["file"], marked)
    if not numbers:
        return [{"number": first, "text": place["source"], "marked": True}] if place["source"] else []
    texts = textwrap.dedent("\n".join(_text(place["file"], number) for number in numbers)).split("\n")
    return [{"number": at, "text": text, "marked": at in marked} for at, text in zip(numbers, texts, strict=True)]


def listings(report: Json, named: Named) -> list[Json]:
    """Each file's costly lines in their order and context, with what is known of each; the costliest file first."""
    known: dict[str, dict[int, Json]] = collections.defaultdict(lambda: collections.defaultdict(dict))
    for line in report["lines"][:_MOST_LINES]:
        known[line["file"]][line["line"]]["cost"] = line
    for line in (report["live_at_peak"] or {"lines": []})["lines"][:_MOST_LINES]:
        known[line["file"]][line["line"]]["live"] = line
    errors = [(name, finding) for name, finding in named if finding.severity == "error"]
    flagged = [(name, "bad", place.about) for name, finding in errors for place in finding.culprits]
    flagged += [(f"advice {at}", "good", piece) for at, piece in enumerate(report["advice"], 1)]
    for name, tone, place in flagged[:_MOST_LINES]:
        known[place["file"]][place["line"]].setdefault("flags", {})[name] = tone

    def listing(file: str, lines: dict[int, Json]) -> Json:
        numbers = sorted({*_around(file, lines), *lines})
        rows = [
            {
                "number": number,
                "text": _text(file, number),
                "after_gap": at > 0 and numbers[at - 1] != number - 1,
                "cost": None,
                "live": None,
                "flags": {},
                **lines.get(number, {}),
            }
            for at, number in enumerate(numbers)
        ]
        seconds = sum(row["cost"]["predicted_seconds"] for row in rows if row["cost"])
        return {"name": where({"file": file, "line": 0}).rpartition(":")[0], "rows": rows, "seconds": seconds}

    return sorted((listing(file, lines) for file, lines in known.items()), key=lambda item: -item["seconds"])

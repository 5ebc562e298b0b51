"""Everything that is wrong with a program, from the records of all its processes."""

import dataclasses
from collections.abc import Sequence

from foothill._io.reading import Json
from foothill._report import races
from foothill._report.record import Record, where
from foothill._report.suppression import Suppressions

_EFFECTS = ("refused", "changed", "suspect", "slow", "unverified")  # gravest first


def _portability(records: Sequence[Record]) -> list[Json]:
    found: dict[object, Json] = {}
    for record in records:
        for raw in record.data["concerns"]:
            if raw["effect"] in ("changed", "slow") and record.is_pytorchs_own(raw["site"]):
                continue
            frame = record.line(raw["site"])
            op, _, detail = raw["op"].partition(": ")  # a finder may add what it measured
            concern = {
                "kind": raw["rule"],
                "effect": raw["effect"],
                "op": op,
                **frame.place(),
                "reason": f"{detail}: {raw['reason']}" if detail else raw["reason"],
                "remedy": raw["remedy"],
                "count": raw["count"],
                "ranks": [] if record.rank is None else [record.rank],
            }
            if (known := found.setdefault((raw["rule"], frame.file, frame.line), concern)) is not concern:
                races.absorb(known, concern)
    return sorted(found.values(), key=lambda item: (_EFFECTS.index(item["effect"]), item["file"], item["line"]))


@dataclasses.dataclass(frozen=True)
class Findings:
    races: list[Json]
    warnings: list[Json]
    portability: list[Json]
    suppressed: list[Json]

    @staticmethod
    def of(records: Sequence[Record], suppressions: Suppressions) -> "Findings":
        def split(findings: list[Json]) -> tuple[list[Json], list[Json]]:
            covered = [suppressions.covers(finding) for finding in findings]
            pairs = list(zip(findings, covered, strict=True))
            return [item for item, hidden in pairs if not hidden], [item for item, hidden in pairs if hidden]

        # Before merging, so that suppressing one line never hides a race on another.
        raced, hidden_races = split(races.each_race(records))
        warnings, hidden_warnings = split(races.missing_record_streams(records))
        portability, hidden_concerns = split(_portability(records))
        hidden = races.merge_races(hidden_races) + hidden_warnings + hidden_concerns
        return Findings(races.merge_races(raced), warnings, portability, hidden)

    def failing(self, strict: bool) -> list[Json]:
        return self.races + (self.warnings + self.portability if strict else [])


def _tensor(tensor: Json) -> str:
    return f"{'pinned ' if tensor['memory'] == 'pinned' else ''}{tensor['dtype']}{tensor['shape']}"


def _quote(label: str, place: Json, what: str = "") -> list[str]:
    lines = [f"  {label:<9} {where(place)}  {what}".rstrip()]
    return lines + ([f"  {'':<9}   {place['source']}"] if place["source"] else [])


def _quote_access(access: Json) -> list[str]:
    how = " in backward" if access["backward"] else " in a graph replay" if access["replayed"] else ""
    op = "" if access["op"].startswith("host::") else f"{access['op']}{how} "
    return _quote(access["access"], access, f"{op}on {access['stream_name']}")


def explain(finding: Json) -> list[str]:
    """A headline, then the lines involved and the fix, as plain text."""
    tally = f", {finding['count']:,} times" if finding["count"] > 1 else ""
    if finding["ranks"]:
        tally += f", on rank {', '.join(map(str, finding['ranks']))}"
    if "effect" in finding:
        headline = f"portability ({finding['effect']}): {finding['kind']}{tally}"
        return [
            headline,
            *_quote("at", finding, finding["op"]),
            f"  {'why':<9} {finding['reason']}",
            f"  {'fix':<9} {finding['remedy']}",
        ]

    tensor = finding["tensor"]
    subject = f"{finding['kind']} on {_tensor(tensor)} from {where(tensor['allocated'])}{tally}"
    if "use" in finding:
        lines = [f"warning: {subject}", *_quote_access(finding["use"]), *_quote("freed", finding["freed"])]
    else:
        lines = [f"race: {subject}", *_quote_access(finding["first"])]
        if "reuse" in finding:
            lines += _quote("reused", finding["reuse"], "gets the freed block")
        lines += _quote_access(finding["second"])
    return [*lines, f"  {'fix':<9} {finding['fix']}"]

"""The page of a run."""

import collections
from collections.abc import Sequence

from foothill._io.reading import Json
from foothill._pages import lanes, source
from foothill._pages.roofline import roofline
from foothill._report import compiled, summary, training
from foothill._report.finding import Named
from foothill._report.findings import Findings
from foothill._report.places import where
from foothill._report.record import Record


def _timelines(named: Named, records: Sequence[Record], budget: lanes.Budget) -> list[Json]:
    with_findings = {finding.process for _, finding in named if lanes.is_marked(finding)}
    # Where the page has no room for all, those with findings matter most, and then the slowest.
    order = sorted(enumerate(records), key=lambda item: (item[0] not in with_findings, -item[1].data.progress.elapsed))
    found = []
    for process, record in order:
        own = [(name, finding) for name, finding in named if finding.process == process]
        if not budget.spent and (data := budget.pack(lanes.of_process(record, own))):
            title = f"process {process + 1}" if record.rank is None else f"rank {record.rank}"
            found.append({"process": process, "title": title, "data": data})
    return sorted(found, key=lambda timeline: timeline["process"])


def run(report: Json) -> Json:
    """The caller adds what the report lacks, or has only as JSON: `findings`, `records` and `schedules`."""
    records, budget, chip = report["records"], lanes.Budget(), report["device"]
    findings: Findings = report["findings"]
    counts: collections.Counter[str] = collections.Counter()
    named = []
    for finding in findings.shown:
        counts[finding.effect] += 1
        named.append((f"{finding.effect} {counts[finding.effect]}", finding))
    ops, lines = report["ops"], report["lines"]
    rooflines = {
        "By operator": roofline(ops, [op["name"] for op in ops], chip),
        "By source line": roofline(lines, list(map(where, lines)), chip),
    }
    timelines = _timelines(named, records, budget)
    swimlanes = [
        {"title": schedule["kernel"], "data": data}
        for schedule in report["schedules"]
        if not budget.spent and (data := budget.pack(lanes.of_schedule(schedule)))
    ]
    return {
        "verdict": summary.verdict(report, findings),
        "is_clean": summary.is_clean(report, findings),
        "named": named,
        "is_marked": lanes.is_marked,
        "notes": summary.notes(report),
        "job": report["training"] if training.is_shown(report) else None,
        "excerpt": source.excerpt,
        "listings": source.listings(report, named),
        "kernel_seconds": sum(op["predicted_seconds"] for op in ops) or 1,
        "compiled": compiled.rows(report["compiled"], limit=0),
        "fused": compiled.fused(report["compiled"]),
        "near_misses": compiled.near_misses(report["compiled"]),
        "timelines": timelines,
        "swimlanes": swimlanes,
        "rooflines": {title: chart for title, chart in rooflines.items() if chart},
    }

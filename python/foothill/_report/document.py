"""The report of a run, as --json writes it."""

from collections.abc import Sequence

from foothill import _chips, _core
from foothill._io.reading import Json
from foothill._report import doubt
from foothill._report.advice import advice
from foothill._report.findings import Findings
from foothill._report.memory import live_at_peak
from foothill._report.record import Record
from foothill._report.timing import slowest, timing
from foothill._report.training import training

FORMAT = 1


def _skipped_reads(records: Sequence[Record]) -> list[Json]:
    found: dict[tuple[str, int], Json] = {}
    for record in records:
        for read in record.data.skipped_reads:
            frame = record.line(read.site)
            found.setdefault((frame.file, frame.line), {**frame.place(), "count": 0})["count"] += read.count
    return [found[line] for line in sorted(found)]


def document(records: Sequence[Record], findings: Findings, costs: _core.CostModel, about: Json) -> Json:
    """`about` is what the records do not say, such as what ran and how."""
    return {
        "format": FORMAT,
        "device": _chips.describe(costs.chip),
        **about,
        **findings.to_json(),
        "advice": advice(slowest(records), costs, about["checked"], about["tile_kernels"]),
        **timing(records, doubt.of_host(costs)),
        "training": training(records, costs.chip, doubt.of_host(costs), about),
        "live_at_peak": live_at_peak(records),
        "skipped_reads": _skipped_reads(records),
    }

"""What the processes of a run have left, as one report."""

import dataclasses
import os
from collections.abc import Sequence

from foothill import _core
from foothill._io.reading import Json
from foothill._port.survey import survey
from foothill._processes import facts
from foothill._report import compiled, tiles
from foothill._report.document import document
from foothill._report.findings import Findings
from foothill._report.places import place_at
from foothill._report.processes import Family
from foothill._report.record import Record
from foothill._report.suppression import Suppressions


@dataclasses.dataclass(frozen=True)
class Outcome:
    report: Json
    findings: Findings
    records: list[Record]
    schedules: list[Json]

    @staticmethod
    def of(
        family: Family,
        costs: _core.CostModel,
        suppressions: Suppressions,
        about: Json,
        unchecked: Sequence[str] = (),
        script: str | None = None,
    ) -> "Outcome":
        """`about` says what ran, and how."""
        # Not in the order of starting, which for processes side by side differs from run to run.
        records = sorted(family.records(), key=Record.order)
        gaps, remarks = family.account(records)
        schedules = tiles.read_schedules(family.folder)
        known = facts.read(family.folder)
        source = survey(records, known, os.environ | family.variables, script)
        findings = Findings.of(records, suppressions, source.findings, known[facts.STEERED])
        seen = {
            "complete": not (gaps or unchecked),
            "unchecked": [*unchecked, *gaps],
            "remarks": remarks,
            "porting": source.is_port,
            "keep_going": source.keeps_going,
            "unread": source.unread,
            "clocks": source.clocks,
            **{
                kind.replace(" ", "_"): [place_at(file, line) for file, line in known[kind]]
                for kind in (facts.NOT_COMPILED, facts.STEERED, facts.NOT_LOADED, facts.NOT_SAVED)
            },
            "tile_kernels": [tiles.figures(schedule) for schedule in schedules],
            "compiled": compiled.read(family.folder),
        }
        return Outcome(document(records, findings, costs, about | seen), findings, records, schedules)

    def page(self) -> str:
        from foothill._pages import page  # slow to import

        parts = {"findings": self.findings, "records": self.records, "schedules": self.schedules}
        return page("run", self.report | parts)

"""The report of a run as one HTML file that needs no network."""

from pathlib import Path

import jinja2

from foothill._report import summary, units
from foothill._report.findings import explain
from foothill._report.record import Json, where


def page(report: Json) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters.update(
        duration=units.duration, size=units.size, where=where, explain=explain, balance=summary.balance
    )
    template = environment.from_string(Path(__file__).with_name("run.html").read_text(encoding="utf-8"))
    return template.render(report=report, verdict=summary.verdict(report), notes=summary.notes(report))

"""The page of a run."""

import math
from collections.abc import Sequence

from foothill._pages import charts, lanes, source
from foothill._report import compiled, summary
from foothill._report.record import Json, Record, where
from foothill._report.units import counted, duration, scaled

_MOST_POINTS = 200
_MOST_NAMED = 6
_NAME_CLEARANCE = 0.35  # in decades, so that names do not overlap


def _names(spots: Sequence[tuple[float, float, str]]) -> list[Json]:
    """Of the first points that have room for one."""
    named: list[Json] = []
    for x, y, name in spots:
        if len(named) < _MOST_NAMED and all(math.hypot(x - it["x"], y - it["y"]) > _NAME_CLEARANCE for it in named):
            text = charts.text(name.partition("  ")[0].removeprefix("aten::")[-40:])
            named.append({"x": x, "y": y, "text": text, "showarrow": False, "yshift": -22})
    return named


def _roofline(items: Sequence[Json], names: Sequence[str], chip: Json) -> Json | None:
    chosen = [
        (item, name, item["cube_flops"] + item["vector_ops"])
        for item, name in zip(items, names, strict=True)
        if item["bytes"] > 0 and item["cube_flops"] + item["vector_ops"] > 0
    ][:_MOST_POINTS]
    if not chosen:
        return None
    bandwidth, longest = chip["memory_bytes_per_second"], max(item["predicted_seconds"] for item, _, _ in chosen)
    intensities = [work / item["bytes"] for item, _, work in chosen]
    left, right = min(0.1, min(intensities) / 2), max(4 * chip["cube_fp16_flops"] / bandwidth, 2 * max(intensities))

    def roof(name: str, peak: float, dash: str) -> Json:
        return charts.guide(name, [left, peak / bandwidth, right], [left * bandwidth, peak, peak], dash)

    def group(unit: str, colour: str) -> Json:
        own = [each for each in chosen if (each[0]["cube_flops"] > 0) == (unit == "cube")]
        rates = [work / item["predicted_seconds"] for item, _, work in own]
        labels = [
            (name, f"{duration(item['predicted_seconds'])} in {counted(item['launches'], 'launch', 'launches')}",
             f"{scaled(rate, 'op/s')}, {scaled(item['bytes'] / item['predicted_seconds'], 'B/s')}")
            for (item, name, _), rate in zip(own, rates, strict=True)
        ]  # fmt: skip
        sizes = [7 + 23 * math.sqrt(item["predicted_seconds"] / longest) for item, _, _ in own]
        return charts.points(unit, [work / item["bytes"] for item, _, work in own], rates, labels, colour, size=sizes)

    traces = [
        group("cube", charts.BLUE),
        group("vector", charts.TEAL),
        roof("cube fp16 peak", chip["cube_fp16_flops"], "solid"),
        roof("cube fp32 peak", chip["cube_fp32_flops"], "dash"),
        roof("vector fp16 peak", chip["vector_fp16_ops"], "dot"),
    ]
    spots = [
        (math.log10(work / item["bytes"]), math.log10(work / item["predicted_seconds"]), name)
        for item, name, work in chosen
    ]
    x, y = (
        charts.axis(title, log=True, dtick=1) for title in ("operations per byte", "predicted operations per second")
    )
    return charts.chart(traces, x, y, annotations=_names(spots))


def _timelines(report: Json, records: Sequence[Record], budget: lanes.Budget) -> list[Json]:
    named = [(f"{sort} {at}", item) for sort in ("race", "warning") for at, item in enumerate(report[f"{sort}s"], 1)]
    with_findings = {finding["process"] for _, finding in named}
    # Where the page has no room for all, those with findings matter most, and then the slowest.
    order = sorted(
        enumerate(records), key=lambda item: (item[0] not in with_findings, -item[1].data["progress"]["elapsed"])
    )
    found = []
    for process, record in order:
        own = [(name, finding) for name, finding in named if finding["process"] == process]
        if not budget.spent and (data := budget.pack(lanes.of_process(record, own))):
            title = f"process {process + 1}" if record.rank is None else f"rank {record.rank}"
            found.append({"process": process, "title": title, "data": data})
    return sorted(found, key=lambda timeline: timeline["process"])


def run(report: Json) -> Json:
    """Timelines are too bulky for the report, so the caller adds their sources: `records` and `schedules`."""
    records, budget, chip = report["records"], lanes.Budget(), report["device"]
    ops, lines = report["ops"], report["lines"]
    rooflines = {
        "By operator": _roofline(ops, [op["name"] for op in ops], chip),
        "By source line": _roofline(lines, [f"{where(line)}  {line['source'][:100]}" for line in lines], chip),
    }
    timelines = _timelines(report, records, budget)
    swimlanes = [
        {"title": schedule["kernel"], "data": data}
        for schedule in report["schedules"]
        if not budget.spent and (data := budget.pack(lanes.of_schedule(schedule)))
    ]
    return {
        "verdict": summary.verdict(report),
        "notes": summary.notes(report),
        "excerpt": source.excerpt,
        "listings": source.listings(report),
        "kernel_seconds": sum(op["predicted_seconds"] for op in ops) or 1,
        "compiled": compiled.rows(report["compiled"], limit=0),
        "fused": compiled.fused(report["compiled"]),
        "near_misses": compiled.near_misses(report["compiled"]),
        "timelines": timelines,
        "swimlanes": swimlanes,
        "rooflines": {title: chart for title, chart in rooflines.items() if chart},
    }

"""A simulation as text."""

import textwrap
from collections.abc import Sequence
from typing import Any

from foothill._io import units
from foothill._io.text import table
from foothill._io.units import counted
from foothill._serving.metrics import STATISTICS
from foothill._serving.settings import Settings

_WIDTH = 110
_RATES = {
    "output_throughput": "Output tokens/s",
    "total_token_throughput": "Total tokens/s",
    "request_throughput": "Requests/s",
    "request_goodput": "Goodput, requests/s",
}


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:,.1f}"


def span(ends: Sequence[float] | None) -> str:
    return " to ".join(map(units.figure, ends)) if ends else "-"


def paragraph(text: str) -> str:
    return textwrap.fill(text, _WIDTH, subsequent_indent="  ", break_on_hyphens=False, break_long_words=False)


def verdict_lines(document: dict[str, Any]) -> list[str]:
    band = document["error_band"]
    names = {"tpot": "TPOT", "throughput": "throughput", "ttft": "TTFT"}
    errors = ", ".join(f"{title} {band[name]:.0%} ({band['p90'][name]:.0%})" for name, title in names.items())
    texts = [
        f"Limit: {document['limit']['text']}",
        *(f"Warning: {warning['text']}" for warning in document["warnings"]),
        f"Expected error, median (9 runs in 10): {errors}; from {band['basis']}. A range holds 8 runs in 10.",
    ]
    return list(map(paragraph, texts))


def _arrivals(workload: dict[str, Any]) -> str:
    parts = [f"over {workload['arrival_span_s']:,.1f} s"] if workload["arrival_span_s"] else []
    parts += [f"{workload['concurrency']:,} at a time"] if "concurrency" in workload else []
    return ", ".join(parts) or "all at once"


def summary(document: dict[str, Any]) -> str:
    workload = document["workload"]
    settings = Settings.model_validate(document["settings"])
    fates = {"completed": "completed", "failed": "rejected", "unfinished": "unfinished"}
    counts = [f"{document[key]:,} {word}" for key, word in fates.items() if document[key] or key == "completed"]
    rates = [
        [title, f"{document[key]:,.2f}", f"({span(ends)})" if (ends := document.get(f"{key}_range")) else ""]
        for key, title in _RATES.items()
        if document[key] is not None and not (settings.role == "prefill" and key == "output_throughput")
    ]
    latencies = [
        [
            f"{name.upper()}, ms",
            *(figure(document[f"{statistic}_{name}_ms"]) for statistic in STATISTICS),
            span(document[f"mean_{name}_range_ms"]),
        ]
        for name in ("ttft", "tpot", "itl", "e2el")
    ]
    lines = [
        f"{document['model']} on {document['cards']} x {document['device']}: {document['engine']}, "
        f"{settings.layout_label()}",
        f"{counted(workload['requests'], 'request')} of {workload['mean_input_len']:,.0f} tokens in and "
        f"{workload['mean_output_len']:,.0f} out, {_arrivals(workload)}",
        "",
        f"Predicted: {', '.join(counts)} in {document['duration']:,.1f} s",
        *table(rates),
        "",
        *table([["", *STATISTICS, "range of the mean"], *latencies]),
        "",
        *verdict_lines(document),
    ]
    return "\n".join(lines)

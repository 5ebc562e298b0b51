"""A tuning as text."""

import itertools
import json
import re
from collections.abc import Sequence

from foothill._io.reading import Json
from foothill._io.text import table
from foothill._io.units import counted
from foothill._serving.ranges import range_name
from foothill._serving.summary import figure, paragraph, span, verdict_lines
from foothill._tuning.entries import ON_ENGINE, outcome_of

_FRONTIER_ROWS = 10
_LOG_LINES = 5
_MOST_COMMANDS = 4  # of a pool
_FIGURES = {"output_throughput": "tokens/s", "ttft_ms": "TTFT, ms", "tpot_ms": "TPOT, ms"}
_OF_POOLING = {"request_throughput": "requests/s", "ttft_ms": "latency, ms"}
_KINDS = {"best_aggregated": "aggregated", "best_disaggregated": "disaggregated"}


def _columns(document: Json) -> dict[str, str]:
    return _FIGURES if (document["best"] or document["nearest_miss"])["output_throughput"] else _OF_POOLING


def _figures(document: Json, point: Json) -> list[str]:
    return [figure(point[name]) for name in _columns(document)]


def _labelled(rows: Sequence[Sequence[str]], labels: Sequence[str]) -> list[str]:
    return [f"{line}  {label}".rstrip() for line, label in zip(table(rows, 0), labels, strict=True)]


def _points(document: Json, points: Sequence[Json], marks: Sequence[str]) -> list[str]:
    rows = [[mark, *_figures(document, point)] for mark, point in zip(marks, points, strict=True)]
    return _labelled([["", *_columns(document).values()], *rows], ["", *(point["label"] for point in points)])


def _kinds(document: Json) -> list[str]:
    if not all(document[key] for key in _KINDS):
        return []
    marks = [name + " (out of bounds)" * (not document[key]["meets_bounds"]) for key, name in _KINDS.items()]
    return ["The best of each kind:", *_points(document, [document[key] for key in _KINDS], marks), ""]


def _abridged(script: str) -> str:
    """Of many commands that are alike, the first two."""
    lines = []
    commands = re.findall(r"(?:(?:#|source ).*\n)*.+\n?", script)
    for _, group in itertools.groupby(commands, lambda text: ("vllm serve" in text, "kv_producer" in text)):
        alike = list(group)
        if len(alike) > _MOST_COMMANDS:
            alike[2:] = [f"# And {len(alike) - 2} more, with other cards, ports and ranks: see --json or --html.\n"]
        lines += alike
    return "".join(lines).rstrip("\n")


def _frontier(document: Json, chosen: Json) -> list[str]:
    points = document["frontier"]
    picks = {round(at * (len(points) - 1) / (_FRONTIER_ROWS - 1)) for at in range(_FRONTIER_ROWS)}
    shown = [point for at, point in enumerate(points) if at in picks or point["label"] == chosen["label"]]
    marks = ["*" if point["label"] == chosen["label"] else "" if point["meets_bounds"] else "x" for point in shown]
    return ["Predicted frontier (x is out of bounds):", *_points(document, shown, marks)]


def _verification(document: Json) -> list[str]:
    is_virtual = ON_ENGINE in document["verification"][0]
    lines = [
        "Trials of vLLM on virtual NPUs, the best first:" if is_virtual else "Real trials, the best as measured first:"
    ]
    for check in document["verification"]:
        measured = outcome_of(check)
        verdict = "failed" if not measured else "within the bounds" if measured["meets_bounds"] else "out of bounds"
        age = f"; {'run' if is_virtual else 'measured'} earlier, and kept in the study" * check["from_study"]
        kinds = ("predicted", ON_ENGINE, "measured", "recalibrated")
        rows = [[kind.replace("_", " "), *_figures(document, check[kind])] for kind in kinds if check.get(kind)]
        lines += [
            f"  {check['label']}: {verdict}{age}",
            *(f"  {line}" for line in table([["", *_columns(document).values()], *rows])),
        ]
        if check.get("note"):
            lines.append(f"    {check['note']}")
        if check["error"]:
            lines += [
                f"    {check['error']}",
                *(f"    | {line}" for line in check["log_tail"].splitlines()[-_LOG_LINES:]),
            ]
    if document["recalibration"]:
        lines.append("What follows was searched again with the simulator fitted to them.")
    return [*lines, ""]


def summary(document: Json) -> str:
    if not (prefill := document.get("prefill_pool")):
        return _of_one_search(document)
    ratio = "There is no ratio, as a pool misses its bound."
    if document["pool_ratio"]:
        rates = (f"{each['best']['request_throughput']:,.2f}" for each in (prefill, document))
        ratio = "Predicted ratio: {:.2f} prefill pools for each decode pool, which carry {} and {} requests/s."
        ratio = ratio.format(document["pool_ratio"], *rates)
    first = _of_one_search(prefill | {"command": "", "mindie_config": None})
    return "\n\n".join([first, _of_one_search(document), ratio])


def _of_one_search(document: Json) -> str:
    bounds, workload, chosen = document["bounds"], document["workload"], document["best"] or document["nearest_miss"]
    limits = [f"{name[:4].upper()} {bounds[name]:,g} ms" for name in ("ttft_ms", "tpot_ms") if bounds[name]]
    resumed = f" ({document['resumed_trials']:,} from the study)" if document["resumed_trials"] else ""
    screened = f", after {len(document['screened']):,} on a part of the workload" if document["screened"] else ""
    generates = _columns(document) is _FIGURES
    predicted = "{} output tokens/s, TTFT {} ms, TPOT {} ms" if generates else "{} requests/s, in {} ms each"
    title = "Best" if document["best"] else "Nothing meets the bounds. Nearest miss"
    if document["fewest_cards"]:
        title = f"Fewest cards found: {document['fewest_cards']}. Best there"
    configs = {
        "config.json of the prefill pool:": document["prefill_mindie_config"],
        "config.json:": document["mindie_config"],
    }
    lines = [
        f"{document['model']} on {document['cards']} x {document['device']}: {document['engine']}, "
        f"{counted(len(document['trials']), 'trial')}{screened}{resumed}",
        f"{workload['mean_input_len']:,.0f} tokens in and {workload['mean_output_len']:,.0f} out; "
        + (f"bounds on the {bounds['statistic']}: {', '.join(limits)}" if limits else "no latency bound"),
        "",
        *(_verification(document) if document["verification"] else []),
        paragraph(f"{title}: {chosen['label']}"),
        f"Predicted: {predicted.format(*_figures(document, chosen))}",
        f"Range: {predicted.format(*(span(chosen[range_name(name)]) for name in _columns(document)))}",
        "",
        *(f"{name}\n{json.dumps(config, indent=2)}" for name, config in configs.items() if config),
        *([_abridged(document["command"]), ""] if document["command"] else []),
        *_kinds(document),
        *_frontier(document, chosen),
        "",
        *verdict_lines(document),
    ]
    return "\n".join(lines)

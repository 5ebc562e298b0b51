"""The pages of `simulate` and `tune`."""

import re
from collections.abc import Sequence

from foothill._io.reading import Json
from foothill._io.units import figure
from foothill._pages import charts

_ALIGNED = {"l": 70, "r": 10, "t": 10, "b": 10}  # so that charts above each other share their times
_LATENCIES = {
    "ttft": "Time to first token",
    "tpot": "Time per output token",
    "itl": "Time between tokens",
    "e2el": "Whole request",
}


def _workload(document: Json) -> Json:
    """Without what only repeats the user's own figures, or is nothing."""
    facts = document["workload"]
    return {
        name: value
        for name, value in facts.items()
        if value and name.removeprefix("mean_") not in facts.keys() - {name}
    }


def simulate(document: Json) -> Json:
    spread, series = document["distributions"], document["series"]

    def distribution(key: str) -> Json:
        curve = charts.line(key.upper(), spread[f"{key}_ms"], spread["percentiles"], charts.BLUE)
        style = {
            "fill": "tozeroy",
            "fillcolor": charts.tint(charts.BLUE),
            "hovertemplate": "%{y}% within %{x:,.1f} ms<extra></extra>",
        }
        y = charts.axis("share at or below", ticksuffix="%", range=[0, 102])
        return charts.chart([{**curve, **style}], charts.axis("predicted ms"), y)

    def over_time(y: Json, *curves: tuple[str, str, str]) -> Json:
        traces = [charts.line(name, series["seconds"], series[key], colour) for name, key, colour in curves]
        return charts.chart(traces, charts.axis("predicted seconds"), y, hovermode="x unified", margin=_ALIGNED)

    return {
        "latencies": _LATENCIES,
        "workload": _workload(document),
        "distributions": {title: distribution(key) for key, title in _LATENCIES.items() if spread[f"{key}_ms"]},
        "series": {
            "Queue": over_time(
                charts.axis("requests"), ("running", "running", charts.BLUE), ("waiting", "waiting", charts.AMBER)
            ),
            "KV cache": over_time(
                charts.axis("in use", tickformat=".0%", range=[0, 1.02]), ("in use", "kv_used", charts.PURPLE)
            ),
            "Output": over_time(charts.axis("tokens per second"), ("tokens/s", "output_tokens_per_s", charts.TEAL)),
        },
    }


def _throughput(trial: Json) -> float:
    """A pooling model puts out no tokens."""
    return trial["output_throughput"] or trial["request_throughput"] or 0


def _trials(name: str, trials: Sequence[Json], latency: str, colour: str, **marker: object) -> Json:
    labels = [
        (
            trial["label"],
            f"{figure(_throughput(trial))} {'tokens' if trial['output_throughput'] else 'requests'}/s",
            f"TTFT {figure(trial['ttft_ms'])} ms, TPOT {figure(trial['tpot_ms'])} ms",
        )
        for trial in trials
    ]
    x, y = [trial[latency] for trial in trials], [_throughput(trial) for trial in trials]
    return charts.points(name, x, y, labels, colour, **marker)


def _frontier(document: Json, latency: str, unit: str) -> Json:
    def spot(trial: Json) -> object:
        return trial[latency], _throughput(trial)

    # Settings often tie, and the pointer should then find the one that is recommended.
    best = {spot(document["best"]): document["best"]} if document["best"] else {}
    leading = [best.get(spot(trial), trial) for trial in document["frontier"]]
    taken = {*best, *map(spot, leading)}
    ran = [trial for trial in document["trials"] if trial["output_throughput"] is not None and spot(trial) not in taken]
    frontier = _trials("frontier", leading, latency, charts.BLUE, size=9, opacity=1)
    steps = {"color": charts.BLUE, "shape": "hv"}  # nothing was found between two points
    traces = [
        _trials("out of bounds", [t for t in ran if not t["meets_bounds"]], latency, charts.GREY, size=6, opacity=0.45),
        _trials("within bounds", [t for t in ran if t["meets_bounds"]], latency, charts.TEAL, size=6),
        {**frontier, "mode": "lines+markers" if latency == "tpot_ms" else "markers", "line": steps},
    ]
    if document["best"]:
        traces.append(_trials("best", [document["best"]], latency, charts.AMBER, size=17, symbol="star", opacity=1))
    if bound := document["bounds"][latency]:
        top = 1.05 * max(map(_throughput, ran + leading), default=1)
        traces.append(charts.guide("bound", [bound, bound], [0, top], "dash"))
    x = charts.axis(f"predicted {document['bounds']['statistic']} {latency[:4].upper()}, ms", log=True)
    return charts.chart(traces, x, charts.axis(f"predicted {unit} per second"))


def tune(document: Json) -> Json:
    ranked = sorted(document["trials"], key=lambda trial: (not trial["meets_bounds"], -_throughput(trial)))
    generates = any(trial["output_throughput"] for trial in ranked)
    unit, latencies = ("output tokens", ("tpot", "ttft")) if generates else ("requests", ("ttft",))
    return {
        "frontiers": {f"Against {key.upper()}": _frontier(document, f"{key}_ms", unit) for key in latencies},
        "unit": unit,
        "throughput": "output_throughput" if generates else "request_throughput",
        "ranked": ranked,
        "workload": _workload(document),
        "wrapped_command": re.sub(
            r"""(^#.*|'[^']*'|"[^"]*")| (?=--)""", lambda match: match[1] or " \\\n  ", document["command"], flags=re.M
        ),
    }

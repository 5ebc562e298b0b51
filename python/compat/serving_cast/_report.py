"""The two tables of a run."""

import numpy as np

from foothill._serving.metrics import Floats, Timings

_PERCENTS = {"MIN": 0, "MAX": 100, "MEDIAN": 50, "P75": 75, "P90": 90, "P99": 99}
_ROWS = ("AVERAGE", *_PERCENTS)

ByMetric = dict[str, dict[str, float]]


def _statistics(values: Floats) -> dict[str, float]:
    return dict(zip(_ROWS, map(float, [values.mean(), *np.percentile(values, list(_PERCENTS.values()))]), strict=True))


def per_metric(timings: Timings) -> ByMetric:
    columns = {
        "E2E_TIME(s)": timings.e2el,
        "TTFT(s)": timings.ttft,
        "TPOT(s)": timings.tpot,
        "INPUT_TOKENS": timings.inputs,
        "OUTPUT_TOKENS": timings.outputs,
        "OUTPUT_TOKEN_THROUGHPUT(tok/s)": timings.outputs / timings.e2el,
    }
    return {name: _statistics(values) for name, values in columns.items()}


def overall(timings: Timings) -> dict[str, float]:
    requests, inputs, outputs = len(timings.e2el), int(timings.inputs.sum()), int(timings.outputs.sum())
    return {
        "benchmark_duration(s)": timings.duration,
        "total_requests": requests,
        "request_throughput(req/s)": timings.per_second(requests),
        "total_input_tokens": inputs,
        "input_token_throughput(tok/s)": timings.per_second(inputs),
        "total_output_tokens": outputs,
        "output_token_throughput(tok/s)": timings.per_second(outputs),
    }


def text(by_metric: ByMetric, summary: dict[str, float]) -> str:
    columns = [[name.ljust(max(map(len, _ROWS))) for name in ("", *_ROWS)]]
    for name, rows in by_metric.items():
        cells = [name, *(f"{value:.{1 if name.endswith('_TOKENS') else 3}f}" for value in rows.values())]
        columns.append([cell.rjust(max(map(len, cells))) for cell in cells])
    lines = ["  ".join(row) for row in zip(*columns, strict=True)]
    lines += ["======== Overall Summary ========", *(f"{name:<30} {value:.3f}" for name, value in summary.items())]
    return "\n".join(lines)

"""What the commands that simulate a server say of their figures."""

from collections.abc import Iterator

from foothill._io.reading import Json
from foothill._serving import metrics, ranges
from foothill._serving.summary import span

_RANGED = {"mean_ttft_ms": "mean TTFT {} ms", "mean_tpot_ms": "mean TPOT {} ms", "output_throughput": "{} tokens/s out"}


def doubts(timings: metrics.Timings, verdict: Json) -> Iterator[str]:
    yield from (warning["text"] for warning in verdict["warnings"])
    figures = ranges.with_ranges(metrics.summarise(timings), verdict["error_band"])
    ends = {text: figures[ranges.range_name(name)] for name, text in _RANGED.items() if figures[name]}
    yield f"all times are predicted, in the ranges: {', '.join(text.format(span(ends[text])) for text in ends)}"
    yield f"the limit: {verdict['limit']['text']}"

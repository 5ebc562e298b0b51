"""What the host took to launch each operator, by api_statistic.csv or a profile's database."""

import collections
import itertools
from collections.abc import Iterator, Sequence

from foothill import _core
from foothill._calibration import exports
from foothill._calibration.readers import names
from foothill._io import reading, tables
from foothill._io.reading import Json

_COLUMNS = ("API Name", "Count", "Avg(us)")
PREFIX = "aclnn"
# Besides the functions that are named as their kernels are.
_OPERATORS = names.SIGNATURES | names.keyed(
    {
        "aten::mm": "Matmul Mm MatmulWeightNz",
        "aten::addmm": "Addmm",
        "aten::bmm": "BatchMatMul",
        "aten::convolution": "Convolution",
        "aten::convolution_backward": "ConvolutionBackward",
        "aten::clone": "Contiguous",
        "aten::fill": "One",
        "npu::npu_quant_matmul": "QuantMatmul QuantMatmulWeightNz",
        "npu::npu_grouped_matmul": "GroupedMatmul GroupedMatmulWeightNz",
        "npu::npu_fusion_attention": "FlashAttentionScore FlashAttentionVarLenScore",
        "npu::npu_fusion_attention_grad": "FlashAttentionScoreGrad FlashAttentionUnpaddingScoreGrad",
        "npu::npu_fused_infer_attention_score": "FusedInferAttentionScore",
    }
)


def is_table_of_calls(start: str) -> bool:
    plain = tables.key.__wrapped__(start[:2000])
    return "apiname" in plain and ("avg" in plain or "count" in plain)


def _calls_in(path: str) -> Iterator[tuple[str, int, float]]:
    if exports.is_export(path):
        yield from exports.host_calls(path)
    elif is_table_of_calls(next(reading.text_in(path, tables.MAX_BYTES), "")):
        with tables.read(path, _COLUMNS) as table:
            name, count, mean = map(table.require, _COLUMNS)
            for line, cells in table:
                calls, microseconds = table.whole(line, cells, count), table.number(line, cells, mean)
                if not (0 <= calls < 1e15 and 0 <= microseconds < 1e12):
                    raise table.error(line, "the count or the time is out of range")
                yield cells[name].strip(), calls, microseconds


def _operator(call: str) -> str | None:
    signature = names.look_up(_OPERATORS, call.removeprefix(PREFIX).removeprefix("Inner"))
    return op if signature and _core.find_row(op := signature.split()[0]) else None


def compared(files: Sequence[str], costs: _core.CostModel) -> Json | None:
    """None where the files time no launch. The other calls in them are parts of launches, or waits."""
    counts: collections.Counter[str] = collections.Counter()
    totals: dict[str, float] = collections.defaultdict(float)
    for call, count, microseconds in (each for path in files for each in _calls_in(path)):
        if call.startswith(PREFIX) and not call.endswith("WorkspaceSize") and count and microseconds >= 1e-3:
            counts[call] += count
            totals[call] += count * microseconds
    calls: list[Json] = [
        {
            "call": call,
            "op": op,
            "count": count,
            "measured_us": totals[call] / count,
            "predicted_us": costs.dispatch_seconds(op) * 1e6,
        }
        for call, count in counts.most_common()
        if (op := _operator(call))
    ]
    if not calls:
        return None
    # The median launch, since a few calls wait for the device.
    ratios = sorted((each["predicted_us"] / each["measured_us"], each["count"]) for each in calls)
    launches = sum(count for _, count in ratios)
    so_far = itertools.accumulate(count for _, count in ratios)
    median = next(ratio for (ratio, _), seen in zip(ratios, so_far, strict=True) if seen >= launches / 2)
    unknown = sorted(call for call in counts if not _operator(call))
    return {"launches": launches, "median_ratio": median, "calls": calls, "unknown_calls": unknown}

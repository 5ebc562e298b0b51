"""An estimate, for the terminal."""

from foothill._calibration.summary import rests_on
from foothill._io.reading import Json
from foothill._io.text import table
from foothill._io.units import counted, duration, size, span
from foothill._llm.deployment import flags

_MEMORY = {
    "weight_bytes": "weights",
    "kv_cache_bytes": "KV cache",
    "activation_bytes": "activations",
    "runtime_bytes": "runtime",
}


def billions(count: int) -> str:
    return f"{count / 1e9:,.1f}B" if count >= 1e9 else f"{count / 1e6:,.0f}M"


def part_row(part: Json, whole: float) -> list[str]:
    own, likely = part["predicted_seconds"], span(part["predicted_range_seconds"])
    return [part["name"], duration(own), f"({likely})", f"{own / whole:.0%}", part["source"]]


def task(report: Json) -> str:
    others = {"image_tokens": "with {:,} of images", "context_len": "after {:,} cached", "draft_tokens": "drafting {}"}
    said = (
        f"{counted(report['batch'], 'sequence')} of {report['input_len']:,} tokens in and {report['output_len']:,} out"
    )
    return ", ".join([said, *(words.format(report[key]) for key, words in others.items() if report.get(key))])


def layout(report: Json) -> str:
    sizes, words = report["layout"], [flags(report["layout"])]
    words += [f"--{name.replace('_', '-')} {sizes[name]}" for name in ("dcp", "redundant_experts") if name in sizes]
    for name in ("tp", "quant"):
        words += [f"--part-{name} {part}={value}" for part, value in sizes.get(f"part_{name}", {}).items()]
    return " ".join(words)


def _phase(title: str, phase: Json) -> list[str]:
    seconds, rate = phase["predicted_seconds"], phase["tokens_per_second"]
    slowest, quickest = phase["tokens_range_per_second"]
    parts = [part_row(part, seconds) for part in phase["parts"]]
    return [
        f"{title}: {duration(seconds)} predicted, {rate:,.0f} tokens/s, bound by {phase['bound']}",
        f"  range: {span(phase['predicted_range_seconds'])}, {slowest:,.0f} to {quickest:,.0f} tokens/s",
        f"  {rests_on(phase['basis'])}",
        *table(parts),
        "",
    ]


def summary(report: Json) -> str:
    sparse = report["active_parameters"] < report["parameters"]
    active = f" ({billions(report['active_parameters'])} active)" if sparse else ""
    needed, room = sum(report[key] for key in _MEMORY), report["device"]["memory_bytes"]
    lines = [
        f"{report['model']}: {billions(report['parameters'])} parameters{active}, {report['quant']}, on "
        f"{report['layout']['devices']} x {report['device']['name']} ({layout(report)})",
        task(report),
        "",
        f"{'Fits' if report['fits'] else 'DOES NOT FIT'}: each device needs {size(needed)} of its {size(room)}",
        "  " + ", ".join(f"{name} {size(report[key])}" for key, name in _MEMORY.items()),
    ]
    if report["fits"]:
        lines += [f"  the largest batch that fits is {report['max_batch']:,}", ""]
        lines += _phase("Prefill", report["prefill"])
        lines += _phase("Decode step", report["decode"]) if report["decode"] else []
    else:
        lines += [f"  it would fit with {remedy}" for remedy in report["would_fit"]] or ["  try shorter sequences"]
        lines.append("")
    return "\n".join([*lines, *report["notes"]]).rstrip()

"""An estimate of a pipeline, for the terminal."""

from collections.abc import Iterator

from foothill._calibration.summary import rests_on
from foothill._io.reading import Json
from foothill._io.text import table
from foothill._io.units import counted, duration, size, span
from foothill._llm.summary import billions, part_row

MEMORY = {
    "weight_bytes": "weights",
    "activation_bytes": "activations",
    "cache_bytes": "cache",
    "runtime_bytes": "runtime",
}
_BOUNDS = {"device": "the device", "host": "the host's launches", "uploads": "the uploads of weights"}


def product(report: Json) -> str:
    return "video" if report["settings"]["frames"] > 1 else "image"


def task(report: Json) -> str:
    job = report["settings"]
    frames = f" in {job['frames']} frames" * (job["frames"] > 1)
    return (
        f"{counted(job['batch'], product(report))} of {job['height']} x {job['width']}{frames}: {report['tokens']:,} "
        f"tokens and {job['text_len']:,} of text, {counted(job['steps'], 'step')} with{'out' * (not job['guidance'])} "
        "guidance"
    )


def setup(report: Json) -> str:
    job = report["settings"]
    words = {
        job["quant"] or job["dtype"]: True,
        f"Ulysses {job['ulysses']}": job["ulysses"] > 1,
        "guidance in parallel": job["guidance_parallel"],
        "compiled": job["compile"],
        f"{job['attention']} attention" + f" at {job['sparsity']:g}" * bool(job["sparsity"]): job["attention"]
        != "dense",
        f"{job['cache']} cache": job["cache"],
        f"{job['offload']} offloaded": job["offload"],
    }
    return ", ".join(word for word, holds in words.items() if holds)


def stages(report: Json) -> Iterator[tuple[str, str]]:
    """Each with the start of its keys in the report."""
    job = report["settings"]
    yield f"a step, {job['steps'] - job['cache_hits']:,} times", "step"
    if job["cache_hits"]:
        yield f"a step that hits the cache, {job['cache_hits']:,} times", "cached_step"
    if report["vae_seconds"]:
        yield f"the VAE's decoder, on one device in {size(report['vae_bytes'])}", "vae"


def remark(option: Json) -> str:
    flags = {"DOES NOT FIT": not option["fits"], "lossy": option["changes_output"]}
    flags["unmeasured"] = option["unbacked_share"] > 0.05
    return ", ".join(word for word, holds in flags.items() if holds)


def _option(option: Json) -> list[str]:
    figures = f"{option['gain']:.2f}x", duration(option["total_seconds"]), size(option["memory_bytes"])
    return [option["flags"], remark(option), *figures]


def summary(report: Json) -> str:
    needed, room, one = sum(report[key] for key in MEMORY), report["device"]["memory_bytes"], report["pass"]
    several = f" in each of {report['transformers']} transformers" * (report["transformers"] > 1)
    rows = [
        [title, duration(report[f"{key}_seconds"]), f"({span(report[f'{key}_range_seconds'])})"]
        for title, key in stages(report)
    ]
    rows += [["moving the weights", duration(report["swap_seconds"]), ""]] * bool(report["swap_seconds"])
    lines = [
        f"{report['model']}: {billions(report['parameters'])} parameters{several}, on {report['devices']} x "
        f"{report['device']['name']} ({setup(report)})",
        task(report),
        "",
        f"{'Fits' if report['fits'] else 'DOES NOT FIT'}: each device needs {size(needed)} of its {size(room)}",
        "  " + ", ".join(f"{name} {size(report[key])}" for key, name in MEMORY.items() if report[key]),
        *(f"  it would fit with {flags}" for flags in report["would_fit"][:3]),
        "",
        f"The whole {product(report)}{', if it fitted' * (not report['fits'])}: {duration(report['total_seconds'])} "
        f"predicted, in the range {span(report['total_range_seconds'])}",
        *table(rows),
        "",
        f"A pass of the transformer, {'twice' if report['passes_per_step'] > 1 else 'once'} a step: "
        f"{duration(one['predicted_seconds'])} predicted, bound by {_BOUNDS[one['bound']]}",
        f"  kernels {rests_on(one['basis'])}",
        *table([part_row(part, one["predicted_seconds"]) for part in one["parts"]]),
        "",
    ]
    if report["options"]:
        lines += ["Options, by the predicted gain of each alone:"]
        lines += [*table([["", "", "gain", "time", "memory"], *map(_option, report["options"])], 2), ""]
    return "\n".join([*lines, *report["notes"]])

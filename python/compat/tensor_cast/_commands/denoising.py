"""What video_generate and image_generate share."""

import argparse
import dataclasses
from collections.abc import Iterator
from typing import Any

from foothill._calibration import store
from foothill._denoising import settings
from foothill._denoising.job import Job
from foothill._denoising.models import Transformer
from foothill._denoising.prediction import Prediction
from foothill._io import terminal
from foothill._io.errors import InputError
from foothill._io.units import duration, size
from foothill._llm.kernels import total
from tensor_cast._commands import operators, options, running

_MOST_STEPS = 10_000


def _pair(text: str) -> tuple[int, int]:
    try:
        first, last = map(int, text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not two whole numbers, such as 20,30") from None
    if not 0 <= first <= last:
        raise argparse.ArgumentTypeError(f"{text} must start at 0 or later, and not end before it starts")
    return first, last


def add_flags(parser: argparse.ArgumentParser) -> None:
    add, positive = parser.add_argument, options.positive
    add("--batch-size", type=positive, required=True, help="prompts")
    add("--sample-step", type=positive, default=1, help="steps of denoising")
    add("--dtype", choices=("float16", "bfloat16", "float32"), default="float16", help="of the model")
    add("--use-cfg", action="store_true", help="guidance, which doubles the batch")
    add("--cfg-parallel", action="store_true", help="give each half of it to a group of devices")
    add("--ulysses-size", type=positive, default=1, help="devices that share the tokens")
    add("--mxfp4-group-size", type=positive, help="not modelled")
    add("--dit-cache", action="store_true", help="skip blocks in some steps")
    add("--cache-step-range", type=_pair, metavar="A,B", help="the first and the last step that use the cache")
    add("--cache-step-interval", type=positive, default=1, help="of them, one in so many is computed")
    add("--cache-block-range", type=_pair, metavar="C,D", help="the first block that is skipped, and the end")


def _cache(given: argparse.Namespace, model: Transformer) -> dict[str, Any]:
    if not given.dit_cache:
        return {}
    if given.cache_step_range is None:
        raise InputError("--dit-cache needs --cache-step-range")
    first, last = given.cache_step_range
    steps = range(first, min(last + 1, given.sample_step))
    start, stop = given.cache_block_range or (0, model.blocks)
    hits, blocks = len(steps) - len(steps[:: given.cache_step_interval]), range(start, min(stop, model.blocks))
    return {"cache": "block", "cache_hits": hits, "cache_blocks": blocks} if hits and blocks else {}


def _notes(given: argparse.Namespace, prediction: Prediction) -> Iterator[str]:
    model, job, chip = prediction.model, prediction.job, prediction.costs.chip
    yield from settings.remarks(model, job, chip)
    if given.dit_cache and not job.cache:
        yield "--dit-cache skips nothing with these ranges and this interval"
    if not given.dit_cache and (given.cache_step_range or given.cache_block_range or given.cache_step_interval > 1):
        yield "the --cache flags have no effect without --dit-cache"
    if given.cfg_parallel and not given.use_cfg:
        yield "--cfg-parallel has no effect without --use-cfg"
    if given.num_devices > job.devices:
        yield f"{job.devices} of the {given.num_devices} devices work on this batch; the others can make their own"
    if given.mxfp4_group_size:
        yield "--mxfp4-group-size is not modelled"
    if given.quantize_linear_action.endswith("A8_STATIC"):
        yield f"{given.quantize_linear_action} is priced as the dynamic scheme"
    if given.quantize_attention_action == "FP8" and chip.series != "A5":
        yield "the chip has no FP8 arithmetic, so attention is priced in int8"
    if prediction.computed.host_seconds > total(prediction.computed.kernels).seconds:
        yield f"the host cannot keep up: launched one by one, they take a predicted {duration(prediction.time.seconds)}"
    needed = f"each device needs {size(sum(prediction.memory.values()))} of its {size(chip.memory_bytes)}"
    yield needed if prediction.fits else f"it does not fit: {needed}"
    yield "only the transformer's kernels are counted; `foothill estimate` adds the host and the VAE"


def report(given: argparse.Namespace, model: Transformer, **own: Any) -> None:
    """`own` are the fields of the job that the two commands find differently."""
    if given.sample_step > _MOST_STEPS:
        raise InputError(f"--sample-step {given.sample_step}: must be at most {_MOST_STEPS:,}")
    trace, costs = operators.trace_file(given.chrome_trace_file), store.cost_model(given.device, None)
    is_parallel, action = given.use_cfg and given.cfg_parallel, given.quantize_linear_action
    job = Job(
        steps=given.sample_step,
        guidance=is_parallel,
        guidance_parallel=is_parallel,
        batch=given.batch_size * (2 if given.use_cfg and not is_parallel else 1),
        ulysses=given.ulysses_size,
        dtype=given.dtype,
        quant=None if action == "DISABLED" else options.LINEAR_ACTIONS[action],
        compile=given.compile,
        **_cache(given, model),
        **own,
    )
    if given.quantize_attention_action != "DISABLED":
        job = dataclasses.replace(job, attention="8-bit")
    prediction = Prediction(model, settings.checked(model, job, costs.chip), costs)
    priced = {"analytic": prediction.kernels}
    terminal.show(operators.table(priced))
    operators.write_trace(trace, priced)
    running.tell([*operators.doubts(priced), *_notes(given, prediction)])

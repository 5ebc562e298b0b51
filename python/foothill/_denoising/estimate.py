"""`foothill estimate` for a diffusers pipeline: the time and memory of a picture or a video."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

from foothill import _chips, _core
from foothill._calibration import store
from foothill._denoising import settings
from foothill._denoising.job import Job
from foothill._denoising.models import Transformer, read_transformer
from foothill._denoising.prediction import Pass, Prediction, Time, decoding, summed
from foothill._io.errors import InputError
from foothill._io.reading import Json
from foothill._io.units import size
from foothill._llm import kernels

FORMAT = 1
_MUCH_UNBACKED = 0.05


def _times(name: str, time: Time | None) -> Json:
    return {f"{name}_seconds": time and time.seconds, f"{name}_range_seconds": time and [time.low, time.high]}


def _described(one: Pass) -> Json:
    price = kernels.total(one.kernels)
    sides = {"device": price.seconds, "host": one.host_seconds, "uploads": one.upload_seconds}
    return {
        **_times("predicted", one.time),
        **{f"{side}_seconds": seconds for side, seconds in sides.items()},
        "bound": max(sides, key=sides.__getitem__),
        "launches": sum(kernel.calls for kernel in one.kernels),
        "basis": store.basis(price),
        "parts": kernels.parts_of(one.kernels),
    }


def _changes(model: Transformer, job: Job, chip: _core.Chip) -> Iterator[tuple[dict[str, Any], bool]]:
    """Options that the job does not use yet, and whether each changes the output by more than rounding."""
    if not job.compile:
        yield {"compile": True}, False
    if job.attention == "dense":
        yield {"attention": "8-bit" if chip.series == "A5" else "laser"}, chip.series == "A5"
        yield {"attention": "sparse", "sparsity": settings.USUAL_SPARSITY}, True
    if not job.cache and (hits := round(settings.USUAL_HITS * job.steps)):
        yield from (({"cache": cache, "cache_hits": hits}, True) for cache in ("attention", "block"))
    if not job.quant:
        yield {"quant": "w8a8-mxfp8" if chip.series == "A5" else "w8a8"}, True
    if job.passes > 1:
        yield {"guidance_parallel": True}, False
    room = chip.server_devices // (job.devices // job.ulysses)
    widest = max(each for each in range(1, max(room, 1) + 1) if model.heads % each == 0)
    yield from (({"ulysses": each}, False) for each in sorted({2, 4, widest}) if job.ulysses < each <= room)
    if job.passes > 1 and widest % 2 == 0 and widest > 2 * job.ulysses:
        yield {"ulysses": widest // 2, "guidance_parallel": True}, False
    if not job.offload:
        yield from (({"offload": offload}, False) for offload in ("blocks", "model")[: model.copies])


def _options(base: Prediction, decode: Time) -> list[Json]:
    found: list[Json] = []
    for change, is_lossy in _changes(base.model, base.job, base.costs.chip):
        try:
            job = settings.checked(base.model, dataclasses.replace(base.job, **change), base.costs.chip)
        except InputError:  # this model or this chip has no such option
            continue
        changed = dataclasses.replace(base, job=job)
        total = summed([(1, changed.time), (1, decode)])
        words = (f"--{name.replace('_', '-')}" + f" {value}" * (value is not True) for name, value in change.items())
        found.append(
            {
                "flags": " ".join(words),
                "devices": job.devices,
                **_times("total", total),
                "gain": (base.time.seconds + decode.seconds) / total.seconds,
                "memory_bytes": sum(changed.memory.values()),
                "fits": changed.fits,
                "changes_output": is_lossy,
                "unbacked_share": store.basis(kernels.total(changed.kernels))["unbacked_share"],
            }
        )
    return sorted(found, key=lambda option: -option["gain"])


def _notes(base: Prediction, decode: Pass | None) -> Iterator[str]:
    model, job, memory = base.model, base.job, base.memory
    yield from settings.remarks(model, job, base.costs.chip)
    if _MUCH_UNBACKED < (share := store.basis(kernels.total(base.kernels))["unbacked_share"]) < 1:
        yield f"No measurement backs {share:.0%} of the kernels' time: no kernel like those was ever timed alone."
    if job.cache:
        yield "How many steps can hit the cache depends on the prompt and the quality wanted; --cache-hits says it."
    spare = base.costs.chip.memory_bytes - sum(memory.values())
    encoder = 2 * model.family.encoder_parameters
    too_large = "; kept on the device, they would not fit" * (0 <= spare < encoder and job.offload != "model")
    yield f"Left out: the scheduler, and the text encoder's time and its {size(encoder)} of weights{too_large}."
    if job.source_tokens or model.input_size > model.output_size:
        yield "Also left out: the encoding of the given images."
    if decode is None:
        yield "Also left out: the VAE, whose decoder is not modelled for this model."
    elif 0 <= spare < decode.activation_bytes - memory["activation_bytes"] and job.offload != "model":
        yield f"The VAE needs {size(decode.activation_bytes)}, and fits beside the weights only if it is tiled."


def estimate(
    model: str,
    *,
    device: str | None = None,
    calibration: str | None = None,
    batch: int | None = None,
    height: int | None = None,
    width: int | None = None,
    frames: int | None = None,
    text_len: int | None = None,
    source_images: int | None = None,
    steps: int | None = None,
    guidance: bool | None = None,
    guidance_parallel: bool | None = None,
    ulysses: int | None = None,
    quant: str | None = None,
    compile: bool | None = None,
    attention: str | None = None,
    sparsity: float | None = None,
    cache: str | None = None,
    cache_hits: int | None = None,
    cache_blocks: str | None = None,
    offload: str | None = None,
) -> Json:
    """Predicts a step, the whole picture or video and the memory of one device, and ranks the options left."""
    given = {name: value for name, value in locals().items() if value is not None}
    costs, read = store.cost_model(given.pop("device", None), given.pop("calibration", None)), given.pop("model")
    read = read_transformer(read)
    job = settings.job_of(read, costs.chip, given)
    base, decode = Prediction(read, job, costs), decoding(read, job, costs)
    decode_time = decode.time if decode else Time()
    options = _options(base, decode_time)
    cached = job.cache_blocks or range(read.blocks)
    return {
        "format": FORMAT,
        "kind": "diffusion",
        "model": read.name,
        "family": read.family.name,
        "device": _chips.describe(costs.chip),
        "settings": dataclasses.asdict(job) | {"cache_blocks": job.cache and [cached.start, cached.stop]},
        "devices": job.devices,
        "tokens": math.prod(read.grid(job)) + job.source_tokens,
        "parameters": base.computed.parameters,
        "transformers": read.copies,
        **base.memory,
        "fits": base.fits,
        "would_fit": [] if base.fits else [option["flags"] for option in options if option["fits"]],
        **_times("total", summed([(1, base.time), (1, decode_time)])),
        **_times("denoising", base.time),
        **_times("step", summed([(job.passes, base.computed.time)])),
        **_times("cached_step", summed([(job.passes, base.hit.time)]) if base.hit else None),
        **_times("vae", decode.time if decode else None),
        "vae_bytes": decode and decode.activation_bytes,
        "swap_seconds": base.swap_seconds,
        "passes_per_step": job.passes,
        "pass": _described(base.computed),
        "options": options,
        "notes": list(_notes(base, decode)),
    }

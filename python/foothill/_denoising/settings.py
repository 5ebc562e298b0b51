"""From `estimate`'s options to a job, and whether a model can run one."""

import dataclasses
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

from foothill import _core
from foothill._denoising.attention import LASER_SIZE, LEAST_LASER_TOKENS
from foothill._denoising.job import ATTENTIONS, CACHES, OFFLOADS, Job
from foothill._denoising.models import FRAMES_PER_LATENT, Transformer
from foothill._io.errors import InputError
from foothill._llm.arithmetic import arithmetic, caveats, scheme_named
from foothill._llm.schemes import SCHEMES, spelling

SOURCE_TOKENS = 4096  # of an image that is edited, which is scaled to the area of 1024 x 1024
USUAL_SPARSITY = 0.8
USUAL_HITS = 0.3  # of the steps: every other one, but for the first and the last fifth

_MOST_TOKENS = 1 << 26
_MOST = {"batch": 4096, "height": 1 << 16, "width": 1 << 16, "frames": 1 << 16, "text_len": 1 << 16, "steps": 10_000}


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _choice(name: str, value: str | None, choices: Sequence[str]) -> str | None:
    if value is not None and value not in choices:
        raise InputError(f"{_flag(name)} {value}: it takes {', '.join(choices)}")
    return value


def _within(name: str, value: float, least: int, most: int) -> None:
    if not least <= value <= most:
        raise InputError(f"{_flag(name)} {value}: must be from {least} to {most:,}")


def _blocks(text: str | None, model: Transformer) -> range | None:
    if text is None:
        return None
    ends = re.fullmatch(r"(\d{0,9}):(\d{0,9})", text)
    blocks = range(int(ends[1] or 0), int(ends[2] or model.blocks)) if ends else range(0)
    if not blocks or blocks.stop > model.blocks:
        raise InputError(
            f"--cache-blocks {text}: it takes FIRST:END, such as 1:{model.blocks}, within 0:{model.blocks}"
        )
    return blocks


def job_of(model: Transformer, chip: _core.Chip, given: dict[str, Any]) -> Job:
    """What is not given is as the model's pipeline has it."""
    given = dict(given)
    for name in _MOST.keys() & given.keys():
        _within(name, given[name], 1, _MOST[name])
    sources = given.pop("source_images", int(model.edits))
    _within("source_images", sources, 0, 16)
    if not (scheme := scheme_named(quant := given.pop("quant", "bf16"))):
        raise InputError(f"--quant {quant}: unknown scheme; --quant takes {', '.join(SCHEMES)}")
    is_plain = SCHEMES[scheme].bits == 16
    attention = _choice("attention", given.pop("attention", None), ATTENTIONS)
    if "sparsity" in given and attention is None:
        attention = "sparse" if model.family.is_video else "block-sparse"
    if attention in ("sparse", "block-sparse"):
        _within("sparsity", given.setdefault("sparsity", USUAL_SPARSITY), 0, 1)
    elif "sparsity" in given:
        raise InputError(f"--sparsity: --attention {attention} has none")
    if {"cache_hits", "cache_blocks"} & given.keys():
        given.setdefault("cache", "block")
    if _choice("cache", given.get("cache"), CACHES):
        steps = given.get("steps", model.family.job.steps)
        _within("cache_hits", given.setdefault("cache_hits", round(USUAL_HITS * steps)), 0, steps - 1)
    _choice("offload", given.get("offload"), OFFLOADS)
    if given.get("guidance_parallel") and not given.setdefault("guidance", True):
        raise InputError("--guidance-parallel: with --no-guidance there is no second pass")
    given |= {
        "source_tokens": sources * SOURCE_TOKENS,
        "dtype": arithmetic(scheme if is_plain else "bf16", chip),
        "quant": None if is_plain else scheme,
        "attention": attention or "dense",
        "cache_blocks": _blocks(given.get("cache_blocks"), model),
    }
    return checked(model, dataclasses.replace(model.family.job, **given), chip)


def checked(model: Transformer, job: Job, chip: _core.Chip) -> Job:
    tokens = math.prod(model.grid(job))
    if not 0 < min(tokens, job.text_len) <= job.batch * max(tokens + job.source_tokens, job.text_len) <= _MOST_TOKENS:
        size = f"a batch of {job.batch} at {job.height} x {job.width} x {job.frames} with {job.text_len} text tokens"
        raise InputError(f"{size}: there must be from 1 to {_MOST_TOKENS:,} tokens of each kind")
    if job.frames > 1 and not model.family.is_video:
        raise InputError(f"{model.name} makes images, so it cannot have {job.frames} frames")
    if job.source_tokens and model.family.is_video:
        raise InputError(f"{model.name} makes videos, and takes no source images")
    if job.ulysses < 1 or model.heads % job.ulysses:
        sound = ", ".join(str(size) for size in range(1, model.heads + 1) if model.heads % size == 0)
        raise InputError(f"Ulysses over {job.ulysses} devices does not divide {model.heads} heads; it can be {sound}")
    if job.attention == "laser" and (chip.series not in ("A2", "A3") or model.head_size > LASER_SIZE):
        raise InputError(f"--attention laser: it needs an A2 or an A3, and heads of at most {LASER_SIZE}")
    if job.attention == "sparse" and not model.family.is_video:
        raise InputError(
            "--attention sparse: it keeps the first frame dense, which is all of an image; use block-sparse"
        )
    return job


def remarks(model: Transformer, job: Job, chip: _core.Chip) -> Iterator[str]:
    """Where what is priced is not quite what was asked for."""
    yield from caveats(job.quant or spelling(job.dtype).replace("float32", "bf16"), chip)
    frames, rows, columns = model.grid(job)
    made = rows * model.patch[1] * model.family.pixels, columns * model.patch[2] * model.family.pixels
    made_frames = (frames * model.patch[0] - 1) * FRAMES_PER_LATENT + 1
    if (*made, made_frames) != (job.height, job.width, job.frames):
        yield f"The size is rounded down to whole tokens: {made[0]} x {made[1]}" + f" x {made_frames}." * (
            job.frames > 1
        )
    if job.attention == "laser" and frames * rows * columns < LEAST_LASER_TOKENS:
        yield f"Under {LEAST_LASER_TOKENS:,} tokens, mindiesd takes the plain kernel in place of laser attention."
    if job.devices > chip.server_devices:
        yield f"{job.devices} devices cross servers of {chip.server_devices}."
    if model.keys.get("quantization_config") and not job.quant:
        yield "The checkpoint is quantised, but the weights are priced unquantised unless a scheme is given."
    if model.keys.count("text_embed_2_dim"):
        yield "The mask of every pair of tokens, which diffusers builds in each block, is left out."

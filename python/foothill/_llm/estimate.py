"""`foothill estimate`: the time and memory of one batch, from a model's config."""

import bisect
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping

from foothill import _chips, _core
from foothill._calibration import store
from foothill._io.errors import InputError
from foothill._io.reading import Json
from foothill._llm import deployment, kernels, steps, vision
from foothill._llm.config import Model, first_layers, read_model

FORMAT = 1
MAX_BATCH = 1 << 20
MAX_LENGTH = 1 << 24
MAX_DRAFTS = 64
MAX_IMAGES = 1024

PREFILL_TOKENS = 16_384  # in one step; an engine cuts a larger prefill up likewise
_MOST_DEVICES_SUGGESTED = 1024
_MUCH_UNBACKED = 0.05
_GIB = 1 << 30


@dataclasses.dataclass(frozen=True)
class _Load:
    batch: int  # over all data-parallel ranks
    input_len: int
    output_len: int
    context_len: int  # cached before the prompt
    image_tokens: int  # of each prompt, besides its input_len
    draft_tokens: int
    reserved_gib: float | None

    @property
    def prompt(self) -> int:
        return self.input_len + self.image_tokens

    @property
    def length(self) -> int:
        return self.context_len + self.prompt + self.output_len

    def per_rank(self, placed: _core.Deployment) -> int:
        return math.ceil(self.batch / placed.layout.dp)


def _memory(placed: _core.Deployment, load: _Load) -> dict[str, int]:
    batch = load.per_rank(placed)
    sampled = batch * (1 + load.draft_tokens)
    tokens = max(sampled, min(batch * load.prompt, PREFILL_TOKENS))
    logits = deployment.LOGIT_BYTES * sampled * placed.architecture.vocabulary * (load.output_len > 0)
    driver = placed.chip.reserved_bytes(placed.chip.memory_bytes)
    return {
        "weight_bytes": round(placed.weight_bytes()),
        "kv_cache_bytes": round(batch * placed.kv_bytes(load.length + load.draft_tokens)),
        "activation_bytes": round(max(placed.activation_bytes(tokens), logits)),
        "runtime_bytes": round(driver if load.reserved_gib is None else load.reserved_gib * _GIB),
    }


def _fits(placed: _core.Deployment, load: _Load) -> bool:
    return sum(_memory(placed, load).values()) <= placed.chip.memory_bytes


def _largest_batch(placed: _core.Deployment, load: _Load) -> int:
    batches = range(placed.layout.dp, MAX_BATCH + 1, placed.layout.dp)
    return placed.layout.dp * bisect.bisect(
        batches, False, key=lambda batch: not _fits(placed, dataclasses.replace(load, batch=batch))
    )


def _prefill_steps(batch: int, length: int, context: int) -> Iterator[tuple[_core.Span, int, int]]:
    """Each kind of step, the tokens that it samples, and how often it runs."""
    together = PREFILL_TOKENS // length
    if together == 0:
        for done in range(0, length, PREFILL_TOKENS):
            chunk = min(PREFILL_TOKENS, length - done)
            yield _core.Span(1, chunk, context + done), done + chunk == length, batch
        return
    for sequences, times in ((together, batch // together), (batch % together, 1)):
        if sequences and times:
            yield _core.Span(sequences, length, context), sequences, times


def _bound(kernel: kernels.Kernel) -> str:
    if kernel.part == kernels.COMMUNICATION:
        return kernel.part
    return kernel.price.bound if kernel.price.bound in ("memory", "start-up") else "compute"


def _phase(launched: list[kernels.Kernel], tokens: int) -> Json:
    total, parts = kernels.total(launched), kernels.parts_of(launched)
    bounds = dict.fromkeys(("compute", "memory", kernels.COMMUNICATION, "start-up"), 0.0)
    for kernel in launched:
        bounds[_bound(kernel)] += kernel.calls * kernel.price.seconds
    flops = {part["name"]: part["flops"] for part in parts if part["name"] not in (steps.DRAFTS, steps.ENCODER)}
    return {
        "predicted_seconds": total.seconds,
        "predicted_range_seconds": [total.low, total.high],
        "tokens_per_second": tokens / total.seconds,
        "tokens_range_per_second": [tokens / total.high, tokens / total.low],
        "bound": max(bounds, key=bounds.__getitem__),
        "seconds_by_bound": bounds,
        "basis": store.basis(total),
        "matmul_flops": sum(each for name, each in flops.items() if name != "attention"),
        "attention_flops": flops["attention"],
        "parts": parts,
    }


def _prefill(placed: _core.Deployment, load: _Load, encoding: list[kernels.Kernel]) -> Json:
    sequences = load.per_rank(placed)
    launched = [
        kernel._replace(calls=kernel.calls * times)
        for span, sampled, times in _prefill_steps(sequences, load.prompt, load.context_len)
        for kernel in steps.forward(placed, span, sampled, min(load.draft_tokens, 1))
    ]
    return _phase(encoding + launched, placed.layout.dp * sequences * load.prompt)


def _decode(placed: _core.Deployment, load: _Load) -> Json:
    sequences, each = load.per_rank(placed), 1 + load.draft_tokens
    middle = _core.Span(sequences, each, load.context_len + load.prompt + (load.output_len - 1) // 2)
    return _phase(steps.forward(placed, middle, sequences * each, load.draft_tokens), placed.layout.dp * sequences)


def _remedies(model: Model, place: Callable[..., _core.Deployment], sizes: dict[str, int], load: _Load) -> list[str]:
    def fits(layout: dict[str, int], **changes: str) -> bool:
        try:
            return _fits(place(**layout, **changes), load)
        except InputError:  # the other options do not go with this layout
            return False

    found, placed = [], place(**sizes)
    if largest := _largest_batch(placed, load):
        found.append(f"--batch {largest}")
    found += itertools.islice((f"--quant {weights}" for weights in ("w8a8", "w4a8") if fits(sizes, quant=weights)), 1)
    devices = placed.layout.devices
    while devices <= _MOST_DEVICES_SUGGESTED:
        # Tensor parallelism across servers is too slow to suggest.
        sound = (layout for layout in deployment.layouts(model, devices) if layout["tp"] <= placed.chip.server_devices)
        if layout := next(filter(fits, sound), None):
            return [*found, f"{deployment.flags(layout)} ({devices} devices)"]
        devices = 1 << devices.bit_length()
    return found


def _notes(model: Model, placed: _core.Deployment, quant: str, load: _Load, decode_seconds: float) -> Iterator[str]:
    if model.architecture.towers:
        if not load.image_tokens:
            yield "The weights include the model's encoders. The prompts are text; --images adds images."
    elif model.multimodal:
        yield "Only the language part of this multimodal model is counted."
    if not model.architecture.generates:
        yield "This model generates no tokens, so it has no decode step."
    yield from deployment.caveats(model, quant, placed.chip)
    if load.draft_tokens:
        yield "The decode step checks the drafts and makes the next. Its rate counts none as accepted: see `simulate`."
    if load.length > placed.architecture.max_positions:
        yield f"The model is made for at most {placed.architecture.max_positions:,} tokens in a sequence."
    if placed.layout.tp > placed.chip.server_devices:
        yield f"--tp {placed.layout.tp} crosses servers of {placed.chip.server_devices} devices."
    if 0 < decode_seconds < placed.launches_per_step() * placed.chip.host_dispatch_seconds:
        yield "Decode needs graph mode to reach this time: launching its kernels one by one takes the host longer."
    yield "These are the kernels' times. A server's host can make a short step several times as long: see `simulate`."


def _unbacked(phases: dict[str, Json | None]) -> Iterator[str]:
    """Where all of it is, the chip has a note of its own."""
    for name, phase in phases.items():
        if phase and _MUCH_UNBACKED < (share := phase["basis"]["unbacked_share"]) < 1:
            yield f"No measurement backs {share:.0%} of the time of the {name}: no kernel like those was ever timed."


def estimate(
    model: str,
    *,
    device: str | None = None,
    calibration: str | None = None,
    batch: int = 1,
    input_len: int = 1024,
    output_len: int = 128,
    tp: int | None = None,
    dp: int | None = None,
    ep: int | None = None,
    pp: int | None = None,
    quant: str | None = None,
    kv_quant: str | None = None,
    context_len: int = 0,
    draft_tokens: int = 0,
    images: int = 0,
    image_size: str | None = None,
    dcp: int | None = None,
    part_tp: Mapping[str, int] | None = None,
    part_quant: Mapping[str, str] | None = None,
    redundant_experts: int = 0,
    layers: int | None = None,
    reserved_gib: float | None = None,
) -> Json:
    """Predicts a batch's prefill, its middle decode step if it has output, and the memory of one device."""
    for option, value, least, most in (
        ("batch", batch, 1, MAX_BATCH),
        ("input-len", input_len, 1, MAX_LENGTH),
        ("output-len", output_len, 0, MAX_LENGTH),
        ("context-len", context_len, 0, MAX_LENGTH),
        ("draft-tokens", draft_tokens, 0, MAX_DRAFTS),
        ("images", images, 0, MAX_IMAGES),
        ("reserved-gib", reserved_gib or 0, 0, 1024),
    ):
        if not least <= value <= most:
            raise InputError(f"--{option} {value}: must be from {least} to {most:,}")
    if image_size and not images:
        raise InputError("--image-size needs --images")
    costs, read, pixels = store.cost_model(device, calibration), read_model(model), vision.pixels_of(image_size)
    read = read if layers is None else first_layers(read, layers)
    if draft_tokens and not read.architecture.generates:
        raise InputError(f"--draft-tokens: {read.name} generates no tokens")
    quant, kv_quant = deployment.scheme(read, quant), deployment.cache_scheme(kv_quant or read.kv_quant)
    finer: Json = {"dcp": dcp, "part_tp": part_tp, "part_quant": part_quant, "redundant_experts": redundant_experts}
    place = functools.partial(
        deployment.deploy, read, costs, quant=quant, kv_quant=kv_quant, drafts=draft_tokens > 0, **finer
    )
    placed = place(tp=tp, dp=dp, ep=ep, pp=pp)
    sizes = {name: getattr(placed.layout, name) for name in ("tp", "dp", "ep", "pp")}
    image_tokens = images and images * vision.image_tokens_of(read, *pixels)
    output_len *= read.architecture.generates
    load = _Load(batch, input_len, output_len, context_len, image_tokens, draft_tokens, reserved_gib)
    prefill = _prefill(placed, load, steps.encoding(read, placed, images * load.per_rank(placed), pixels))
    decode = _decode(placed, load) if load.output_len else None
    decode_seconds = decode["predicted_seconds"] if decode else 0.0
    fits = _fits(placed, load)
    return {
        "format": FORMAT,
        "model": read.name,
        "family": read.family,
        "device": _chips.describe(costs.chip),
        "layout": {**sizes, "devices": placed.layout.devices, **{name: each for name, each in finer.items() if each}},
        "layers": read.architecture.layers,
        "quant": quant,
        "kv_quant": kv_quant,
        **dataclasses.asdict(load),
        "parameters": read.architecture.parameters,
        "active_parameters": read.architecture.active_parameters,
        **_memory(placed, load),
        "fits": fits,
        "max_batch": _largest_batch(placed, load),
        "would_fit": [] if fits else _remedies(read, place, sizes, load),
        "prefill_seconds": prefill["predicted_seconds"],
        "prefill_range_seconds": prefill["predicted_range_seconds"],
        "decode_seconds": decode_seconds,
        "decode_range_seconds": decode["predicted_range_seconds"] if decode else [0.0, 0.0],
        "eager_host_seconds": placed.launches_per_step() * costs.chip.host_dispatch_seconds,
        "prefill": prefill,
        "decode": decode,
        "notes": [
            *_notes(read, placed, quant, load, decode_seconds),
            *_unbacked({"prefill": prefill, "decode step": decode}),
        ],
    }

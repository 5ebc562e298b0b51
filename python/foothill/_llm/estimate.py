"""`foothill estimate`: the time and memory of one batch, from a model's config."""

import bisect
import dataclasses
import itertools
import math
from collections.abc import Iterator

from foothill import _chips, _core
from foothill._calibration import store
from foothill._io.errors import InputError
from foothill._io.reading import Json
from foothill._llm import deployment
from foothill._llm.config import Model, read_model

FORMAT = 1
MAX_BATCH = 1 << 20
MAX_LENGTH = 1 << 24

PREFILL_TOKENS = 16_384  # in one step; an engine cuts a larger prefill up likewise
_MOST_DEVICES_SUGGESTED = 1024
_MUCH_UNBACKED = 0.05


@dataclasses.dataclass(frozen=True)
class _Load:
    batch: int  # over all data-parallel ranks
    input_len: int
    output_len: int

    def per_rank(self, placed: _core.Deployment) -> int:
        return math.ceil(self.batch / placed.layout.dp)


def _memory(placed: _core.Deployment, load: _Load) -> dict[str, int]:
    batch = load.per_rank(placed)
    tokens = max(batch, min(batch * load.input_len, PREFILL_TOKENS))
    logits = deployment.LOGIT_BYTES * batch * placed.architecture.vocabulary * (load.output_len > 0)
    return {
        "weight_bytes": round(placed.weight_bytes()),
        "kv_cache_bytes": round(batch * placed.kv_bytes(load.input_len + load.output_len)),
        "activation_bytes": round(max(placed.activation_bytes(tokens), logits)),
        "runtime_bytes": round(placed.chip.reserved_bytes(placed.chip.memory_bytes)),
    }


def _fits(placed: _core.Deployment, load: _Load) -> bool:
    return sum(_memory(placed, load).values()) <= placed.chip.memory_bytes


def _largest_batch(placed: _core.Deployment, load: _Load) -> int:
    batches = range(placed.layout.dp, MAX_BATCH + 1, placed.layout.dp)
    return placed.layout.dp * bisect.bisect(
        batches, False, key=lambda batch: not _fits(placed, dataclasses.replace(load, batch=batch))
    )


def _prefill_steps(batch: int, length: int) -> Iterator[tuple[_core.Span, int, int]]:
    """Each kind of step, the tokens that it samples, and how often it runs."""
    together = PREFILL_TOKENS // length
    if together == 0:
        for done in range(0, length, PREFILL_TOKENS):
            chunk = min(PREFILL_TOKENS, length - done)
            yield _core.Span(1, chunk, done), done + chunk == length, batch
        return
    for sequences, times in ((together, batch // together), (batch % together, 1)):
        if sequences and times:
            yield _core.Span(sequences, length, 0), sequences, times


def _phase(placed: _core.Deployment, steps: list[tuple[_core.Span, int, int]]) -> Json:
    total = _core.Price()
    parts: dict[str, tuple[_core.Price, float]] = {}
    bounds = dict.fromkeys(("compute", "memory", "communication", "start-up"), 0.0)
    for span, sampled, times in steps:
        step = placed.step([span], sampled)
        total.add(step.total, times)
        for name, (price, flops) in step.parts.items():
            so_far, counted = parts.get(name, (_core.Price(), 0.0))
            so_far.add(price, times)
            parts[name] = so_far, counted + times * flops
        for name, seconds in zip(
            bounds, (step.compute_bound, step.memory_bound, step.link_bound, step.startup_bound), strict=True
        ):
            bounds[name] += times * seconds
    tokens = placed.layout.dp * sum(span.sequences * span.new_tokens * times for span, _, times in steps)
    return {
        "predicted_seconds": total.seconds,
        "predicted_range_seconds": [total.low, total.high],
        "tokens_per_second": tokens / total.seconds,
        "tokens_range_per_second": [tokens / total.high, tokens / total.low],
        "bound": max(bounds, key=bounds.__getitem__),
        "seconds_by_bound": bounds,
        "basis": store.basis(total),
        "matmul_flops": sum(flops for name, (_, flops) in parts.items() if name != "attention"),
        "attention_flops": parts["attention"][1],
        "parts": [
            {
                "name": name,
                "predicted_seconds": price.seconds,
                "predicted_range_seconds": [price.low, price.high],
                "flops": flops,
                "bound": price.bound,
                "source": price.source,
            }
            for name, (price, flops) in sorted(parts.items(), key=lambda item: -item[1][0].seconds)
            if price.seconds
        ],
    }


def _remedies(
    model: Model, costs: _core.CostModel, sizes: dict[str, int], quant: str, kv_quant: str, load: _Load
) -> list[str]:
    def placed(layout: Json, weights: str = quant) -> _core.Deployment:
        return deployment.deploy(model, costs, **layout, quant=weights, kv_quant=kv_quant)

    def fits(layout: dict[str, int], weights: str = quant) -> bool:
        return _fits(placed(layout, weights), load)

    found = []
    if largest := _largest_batch(placed(sizes), load):
        found.append(f"--batch {largest}")
    found += itertools.islice((f"--quant {weights}" for weights in ("w8a8", "w4a8") if fits(sizes, weights)), 1)
    devices = sizes["tp"] * sizes["dp"] * sizes["pp"]
    while devices <= _MOST_DEVICES_SUGGESTED:
        # Tensor parallelism across servers is too slow to suggest.
        sound = (layout for layout in deployment.layouts(model, devices) if layout["tp"] <= costs.chip.server_devices)
        if layout := next(filter(fits, sound), None):
            return [*found, f"{deployment.flags(layout)} ({devices} devices)"]
        devices = 1 << devices.bit_length()
    return found


def _notes(model: Model, placed: _core.Deployment, quant: str, load: _Load, decode_seconds: float) -> Iterator[str]:
    if model.architecture.towers:
        yield "The weights include the model's encoders. The prompts are text; `simulate --images` prices images."
    elif model.multimodal:
        yield "Only the language part of this multimodal model is counted."
    if not model.architecture.generates:
        yield "This model generates no tokens, so it has no decode step."
    yield from deployment.caveats(model, quant, placed.chip)
    if load.input_len + load.output_len > placed.architecture.max_positions:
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
) -> Json:
    """Predicts a batch's prefill, its middle decode step if it has output, and the memory of one device."""
    for option, value, least, most in (
        ("batch", batch, 1, MAX_BATCH),
        ("input-len", input_len, 1, MAX_LENGTH),
        ("output-len", output_len, 0, MAX_LENGTH),
    ):
        if not least <= value <= most:
            raise InputError(f"--{option} {value}: must be from {least} to {most:,}")
    costs = store.cost_model(device, calibration)
    read = read_model(model)
    quant, kv_quant = deployment.scheme(read, quant), deployment.cache_scheme(kv_quant or read.kv_quant)
    placed = deployment.deploy(read, costs, tp=tp, dp=dp, ep=ep, pp=pp, quant=quant, kv_quant=kv_quant)
    sizes = {name: getattr(placed.layout, name) for name in ("tp", "dp", "ep", "pp")}
    load = _Load(batch, input_len, output_len if read.architecture.generates else 0)
    sequences = load.per_rank(placed)
    prefill = _phase(placed, list(_prefill_steps(sequences, input_len)))
    middle = _core.Span(sequences, 1, input_len + (output_len - 1) // 2)
    decode = _phase(placed, [(middle, sequences, 1)]) if load.output_len else None
    decode_seconds = decode["predicted_seconds"] if decode else 0.0
    fits = _fits(placed, load)
    return {
        "format": FORMAT,
        "model": read.name,
        "family": read.family,
        "device": _chips.describe(costs.chip),
        "layout": {**sizes, "devices": placed.layout.devices},
        "quant": quant,
        "kv_quant": kv_quant,
        **dataclasses.asdict(load),
        "parameters": read.architecture.parameters,
        "active_parameters": read.architecture.active_parameters,
        **_memory(placed, load),
        "fits": fits,
        "max_batch": _largest_batch(placed, load),
        "would_fit": [] if fits else _remedies(read, costs, sizes, quant, kv_quant, load),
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

"""From the launches of a pass to the time and memory of a whole picture or video."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import NamedTuple

from foothill import _core
from foothill._denoising import joint, vae, wan
from foothill._denoising.job import Job
from foothill._denoising.layers import Layers
from foothill._denoising.models import Transformer
from foothill._denoising.tape import Section, Tape
from foothill._llm.kernels import Kernel
from foothill._llm.schemes import SCHEMES

_RESIDENT_BLOCKS = 2  # that mindiesd's offload leaves on the device; it fetches as many ahead


class Time(NamedTuple):
    seconds: float = 0
    low: float = 0
    high: float = 0


def summed(terms: Iterable[tuple[int, Time]]) -> Time:
    return Time(*map(sum, zip(*([times * each for each in time] for times, time in terms), strict=True)))


class Pass:
    """A tape in time. The host launches kernels one by one, and the device runs each once it has it."""

    def __init__(self, tape: Tape, offloads_blocks: bool = False, cached_bytes: int = 0) -> None:
        self._sections, self._chip, self._offloads = tape.sections, tape.costs.chip, offloads_blocks
        self.activation_bytes, self.cached_bytes = tape.memory.peak, cached_bytes
        self.kernels = [kernel for section in tape.sections for kernel in section.kernels if kernel.calls]
        self.host_seconds = sum(section.times * sum(self._host_seconds(section)) for section in tape.sections)
        blocks = (section for section in tape.sections if section.is_block and offloads_blocks)
        self.upload_seconds = sum(each.times * each.weight_bytes for each in blocks) / self._chip.host_bytes_per_second
        _, *host_range = _core.host_doubt(self._chip)
        self.time = Time(*map(self._elapsed, Time._fields, (1, *host_range)))

    def _host_seconds(self, section: Section) -> list[float]:
        """For each kernel. The calls that launch none are spread evenly."""
        uploads = section.weights * (self._offloads and section.is_block)
        others = (uploads + section.views * _core.host_shares()["light"]) * self._chip.host_dispatch_seconds
        return [own + others / len(section.kernels) for own in section.host_seconds]

    def _elapsed(self, end: str, host_factor: float) -> float:
        host = device = 0.0
        for section in self._sections:
            calls = self._host_seconds(section)
            busy, launched = 0.0, host_factor * sum(calls)
            lag, left = 0.0, launched  # `lag` is what the section takes on an idle device
            for kernel, seconds in zip(reversed(section.kernels), reversed(calls), strict=True):
                busy += getattr(kernel.price, end)
                lag, left = max(lag, left + busy), left - host_factor * seconds
            if self._offloads and section.is_block:
                busy = max(busy, section.weight_bytes / self._chip.host_bytes_per_second)
            for _ in range(section.times):
                host, device = host + launched, max(device + busy, host + lag)
        return device

    @property
    def parameters(self) -> int:
        return sum(each.times * each.parameters for each in self._sections)

    def weight_bytes(self, quant: str | None, copies: int) -> int:
        """On the device, of so many transformers."""
        scales = SCHEMES[quant].bytes() * 8 / SCHEMES[quant].bits if quant else 1
        blocks = [scales * each.weight_bytes for each in self._sections if each.is_block for _ in range(each.times)]
        rest = sum(each.times * each.weight_bytes for each in self._sections if not each.is_block)
        if not self._offloads:
            return round(copies * (rest + sum(blocks)))
        resident, fetched = blocks[:_RESIDENT_BLOCKS], sorted(blocks[_RESIDENT_BLOCKS:])[-_RESIDENT_BLOCKS - 1 :]
        return round(copies * (rest + sum(resident)) + sum(fetched))


def decoding(model: Transformer, job: Job, costs: _core.CostModel) -> Pass | None:
    if not model.family.decoder:
        return None
    tape = Tape(costs, job.dtype)
    (vae.of_images if model.family.decoder == "images" else vae.of_videos)(tape, job.batch, *model.latents(job))
    return Pass(tape)


@dataclasses.dataclass
class Prediction:
    model: Transformer
    job: Job
    costs: _core.CostModel

    def _pass(self, hits: bool) -> Pass:
        net = Layers(Tape(self.costs, self.job.dtype), self.model, self.job, hits)
        (wan.forward if self.model.family.name == "Wan" else joint.forward)(net)
        return Pass(net.tape, self.job.offload == "blocks", net.cached_bytes)

    @functools.cached_property
    def computed(self) -> Pass:
        return self._pass(hits=False)

    @functools.cached_property
    def hit(self) -> Pass | None:
        return self._pass(hits=True) if self.job.cache_hits else None

    def _passes(self) -> list[tuple[int, Pass]]:
        job = self.job
        counted = (job.steps - job.cache_hits, self.computed), (job.cache_hits, self.hit)
        return [(steps * job.passes, each) for steps, each in counted if each]

    @property
    def kernels(self) -> list[Kernel]:
        """Of all steps."""
        return [each._replace(calls=times * each.calls) for times, one in self._passes() for each in one.kernels]

    @property
    def swap_seconds(self) -> float:
        """Under model offload each transformer comes to the device and leaves it again."""
        moved = 2 * self.computed.weight_bytes(self.job.quant, self.model.copies) * (self.job.offload == "model")
        return moved / self.costs.chip.host_bytes_per_second

    @property
    def time(self) -> Time:
        return summed([*((times, each.time) for times, each in self._passes()), (1, Time(*[self.swap_seconds] * 3))])

    @property
    def memory(self) -> dict[str, int]:
        job, chip = self.job, self.costs.chip
        return {
            "weight_bytes": self.computed.weight_bytes(job.quant, 1 if job.offload == "model" else self.model.copies),
            "activation_bytes": self.computed.activation_bytes,
            "cache_bytes": job.passes * self.computed.cached_bytes,
            "runtime_bytes": round(chip.reserved_bytes(chip.memory_bytes)),
        }

    @property
    def fits(self) -> bool:
        return sum(self.memory.values()) <= self.costs.chip.memory_bytes

"""The layers that the transformers share, as diffusers launches them, or as MindIE-SD's backend fuses them."""

import math
from collections.abc import Callable, Sequence

from foothill._denoising import attention
from foothill._denoising.job import Job
from foothill._denoising.models import Transformer
from foothill._denoising.tape import FLOAT, ITEM_BYTES, Tape, Tensor
from foothill._llm.arithmetic import arithmetic
from foothill._llm.schemes import FP4, FP8, SCHEMES

PROJECTIONS, MLP, MODULATION, ENDS = "attention projections", "MLP", "modulation", "embeddings and head"
_SINUSOID_LAUNCHES = 12

Streams = tuple[Tensor, ...]


class Layers:
    """Of one pass, which either hits the cache or does not."""

    def __init__(self, tape: Tape, model: Transformer, job: Job, hits: bool) -> None:
        self.tape, self.model, self.job = tape, model, job
        self.cached_bytes = 0
        self._hits, self._blocks_done, self._keeps_attention = hits, 0, False
        self._cached = job.cache_blocks or range(model.blocks)

    @property
    def fuses(self) -> bool:
        return self.job.compile and self.tape.sections[-1].is_block

    def blocks(self, count: int, block: Callable[..., Streams], *streams: Tensor) -> Streams:
        own = range(self._blocks_done, self._blocks_done + count)
        self._blocks_done += count
        cached = len(range(max(own.start, self._cached.start), min(own.stop, self._cached.stop)))
        if self.job.cache == "block" and own.start <= self._cached.start < own.stop:
            self.cached_bytes += sum(each.bytes for each in streams)
            for each in streams if self._hits else ():
                self.tape.apply("add", each, self.tape.empty(*each.shape))
        for times, is_cached in ((cached, self.job.cache), (count - cached, None)):
            if times and not (self._hits and is_cached == "block"):
                self._keeps_attention = is_cached == "attention"
                with self.tape.repeated(times, is_block=True):
                    streams = block(*streams)
        return streams

    def cached_attention(self, compute: Callable[..., Streams], *streams: Tensor) -> Streams:
        """A block's attention with its projections, which the attention cache keeps."""
        if self._keeps_attention:
            self.cached_bytes += self.tape.sections[-1].times * sum(each.bytes for each in streams)
        return streams if self._keeps_attention and self._hits else compute(*streams)

    def share(self, x: Tensor) -> Tensor:
        """A device's tokens."""
        return x.view(x.shape[0], math.ceil(x.shape[1] / self.job.ulysses), *x.shape[2:])

    def linear(self, x: Tensor, columns: int, part: str) -> Tensor:
        tape, quant = self.tape, self.job.quant
        rows, depth = math.prod(x.shape[:-1]), x.shape[-1]
        flat, bias, result = x.view(rows, depth), tape.weight(columns), tape.empty(*x.shape[:-1], columns)
        if not (quant and tape.sections[-1].is_block):
            weight = tape.weight(depth, columns).view(depth, columns, run=1)
            tape.launch("aten::addmm", {"self": bias, "mat1": flat, "mat2": weight}, result.view(rows, columns), part)
            return result
        dtype = arithmetic(quant, tape.costs.chip)
        narrow = {8: FP8, 4: FP4} if dtype in (FP8, FP4) else {8: "int8", 4: "int4"}
        op, weight = "npu::npu_weight_quant_batchmatmul", tape.weight(depth, columns, dtype=narrow[SCHEMES[quant].bits])
        if ITEM_BYTES[dtype] < 2:
            op = "npu::npu_quant_matmul"
            flat = tape.launch("npu::npu_dynamic_quant", {"input": flat}, tape.empty(rows, depth, dtype=dtype), part)
        return tape.launch(op, {"x": flat, "weight": weight}, result, part, product=(rows, depth, columns))

    def gelu(self, x: Tensor) -> Tensor:
        return self.tape.apply("npu::npu_fast_gelu" if self.fuses else "gelu", x)

    def mlp(self, x: Tensor, size: int, part: str = MLP) -> Tensor:
        return self.linear(self.gelu(self.linear(x, size, part)), self.model.hidden, part)

    def embedded_number(self, rows: int, width: int = 256) -> Tensor:
        """A timestep, or the strength of guidance."""
        self.tape.small_work(_SINUSOID_LAUNCHES)
        return self.mlp(self.tape.empty(self.job.batch, rows, width), self.model.hidden, ENDS)

    def modulation(self, time: Tensor, count: int) -> Tensor:
        """One of `count` shifts, scales and gates."""
        made = self.linear(self.tape.apply("silu", time), count * self.model.hidden, MODULATION)
        return made.view(*time.shape)

    def layer_norm(self, x: Tensor, is_affine: bool = False) -> Tensor:
        weights = [self.tape.weight(x.shape[-1]) for _ in range(2 * is_affine)]
        return self.tape.apply("native_layer_norm", x, *weights, normalized_shape=x.shape[-1])

    def rms_norm(self, x: Tensor) -> Tensor:
        return self.tape.apply("_fused_rms_norm", x, self.tape.weight(x.shape[-1]), normalized_shape=x.shape[-1])

    def modulated(self, x: Tensor, by: Tensor) -> Tensor:
        """layer_norm(x) * (1 + scale) + shift, in the dtype of those two."""
        tape = self.tape
        if self.fuses:
            return tape.apply("mindiesd::adaln", x, by, by, like=tape.empty(*x.shape))
        scaled = tape.apply("mul", self.layer_norm(tape.cast(x, by.dtype)), tape.apply("add", by))
        return tape.cast(tape.apply("add", scaled, by))

    def gated(self, x: Tensor, change: Tensor, gate: Tensor) -> Tensor:
        """x + change * gate, in the dtype of the gate."""
        tape = self.tape
        if self.fuses:
            return tape.cast(tape.apply("addcmul", x, change, gate))
        return tape.cast(tape.apply("add", tape.cast(x, gate.dtype), tape.apply("mul", change, gate)))

    def heads(self, x: Tensor) -> Tensor:
        return x.view(*x.shape[:2], self.model.heads, self.model.head_size)

    def rotated(self, x: Tensor, angles: Tensor) -> Tensor:
        """A rotary embedding of pairs, spelt as the model has it."""
        tape, spelling = self.tape, self.model.family.rotary
        batch, tokens, heads, size = x.shape
        angles, half = angles.view(1, tokens, 1, size), x.view(batch, tokens, heads, size // 2, run=1)
        if self.fuses:
            return tape.cast(tape.apply("npu::npu_rotary_mul", tape.cast(x, FLOAT), angles, angles))
        if spelling == "complex":
            pairs = tape.cast(x, FLOAT)._replace(shape=half.shape, dtype="complex64")
            turned = tape.apply("mul", pairs, angles._replace(shape=(tokens, 1, size // 2), dtype="complex64"))
            return tape.cast(turned._replace(shape=x.shape, dtype=FLOAT))
        if spelling == "assigned":
            result, each = tape.empty(*x.shape), angles.view(1, tokens, 1, size // 2, run=1)
            for _ in range(2):
                summed = tape.apply("add", tape.apply("mul", half, each), tape.apply("mul", half, each))
                tape.apply("copy_", summed, like=result.view(*half.shape, run=1))
            return result
        turned = tape.apply("stack", tape.apply("neg", half), half, like=tape.empty(*x.shape))
        return tape.cast(tape.apply("add", tape.apply("mul", x, angles), tape.apply("mul", turned, angles)))

    def attend(self, tensors: Sequence[Tensor], dense_tokens: int) -> Tensor:
        found = attention.self_attention(self.tape, list(tensors), self.job, dense_tokens)
        return found.view(*found.shape[:2], self.model.hidden)

    def head(self, x: Tensor, by: Tensor) -> None:
        tape, job = self.tape, self.job
        noise = self.linear(self.modulated(x, by), self.model.output_size, ENDS)
        if job.ulysses > 1:
            noise = tape.exchange("all_gather", noise, job.ulysses)
        if job.guidance_parallel:
            tape.exchange("all_gather", noise, 2, job.ulysses)

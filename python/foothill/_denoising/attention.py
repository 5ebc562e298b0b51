"""The launches of each kind of attention. Tensors are [batch, tokens, heads, size]."""

import math

from foothill._denoising.job import Job
from foothill._denoising.tape import FLOAT, Tape, Tensor
from foothill._llm.schemes import FP8

PART = "attention"
_LASER_TOKENS, LASER_SIZE = 256, 128  # what it pads to
_CHOOSING_LAUNCHES = 38  # with which RainFusion makes its order and its lists of blocks
LEAST_LASER_TOKENS = 2048  # under these, mindiesd takes the plain kernel


def _kernel(tape: Tape, op: str, tensors: list[Tensor], share: float = 1, dtype: str | None = None) -> Tensor:
    (batch, queries, heads, size), keys = tensors[0].shape, tensors[1].shape[1]
    inputs = dict(zip(("query", "key", "value"), tensors, strict=True))
    result = tape.empty(*tensors[0].shape, dtype=dtype)._replace(run=tensors[0].run)
    return tape.launch(op, inputs, result, PART, scores=(batch, heads, queries, keys * share, size))._replace(run=0)


def _by_heads(tape: Tape, x: Tensor) -> Tensor:
    """Between the layouts with the tokens first and with the heads first."""
    return tape.apply("clone", x.view(*x.shape, run=x.shape[3]))


def dense(tape: Tape, tensors: list[Tensor]) -> Tensor:
    views = [each.view(*each.shape, run=each.shape[3] * (each.shape[2] > 1)) for each in tensors]
    return _kernel(tape, "aten::_scaled_dot_product_fused_attention_overrideable", views)


def _laser(tape: Tape, tensors: list[Tensor]) -> Tensor:
    batch, tokens, heads, size = tensors[0].shape
    shape = batch, math.ceil(tokens / _LASER_TOKENS) * _LASER_TOKENS, heads, max(size, LASER_SIZE)
    aligned = tape.apply("mindiesd::la_preprocess", *tensors, like=tape.empty(3, *shape, dtype="float16"))
    output = _kernel(tape, "mindiesd::la", [aligned.view(*shape)] * 3, dtype=FLOAT)
    return _by_heads(tape, tape.cast(tape.cast(output.view(*tensors[0].shape), "float16")))


def _kept(blocks: int, job: Job) -> int:
    return max(1, math.ceil(round(blocks * (1 - job.sparsity), 6)))


def _rain_fusion(tape: Tape, tensors: list[Tensor], job: Job, dense_tokens: int) -> Tensor:
    """It reorders the tokens, and chooses blocks by their means. The dense ones see all, and all see them."""
    batch, tokens, heads, size = tensors[0].shape
    blocks = math.ceil(tokens / job.sparse_block)
    forced = min(1, math.ceil(dense_tokens / job.sparse_block) / blocks)
    share = forced + (1 - forced) * (forced + _kept(blocks, job) / blocks * (1 - forced))

    def reordered(x: Tensor) -> Tensor:
        inputs = {"self": x.view(batch, heads, tokens, size, run=size), "index": tape.empty(tokens, dtype="int32")}
        return tape.launch("aten::index_select", inputs, tape.empty(*x.shape), numbers={"dim": 2})

    arranged = list(map(reordered, tensors))
    for each in arranged[:2]:
        tape.apply("mean", each.view(*each.shape, run=size), like=tape.empty(batch, blocks, heads, size))
    scores = tape.apply("_softmax", tape.empty(heads, blocks, blocks))
    tape.apply("topk", scores, like=tape.empty(heads, blocks, _kept(blocks, job)), k=_kept(blocks, job))
    for _ in range(_CHOOSING_LAUNCHES):
        tape.apply("add", scores, scores)
    tape.views(3 * _CHOOSING_LAUNCHES)
    return _by_heads(tape, reordered(_kernel(tape, "mindiesd::rainfusionattention", arranged, share)))


def _chosen(tape: Tape, tensors: list[Tensor], job: Job, dense_tokens: int) -> Tensor:
    tokens = tensors[0].shape[1]
    if job.attention == "laser" and tokens >= LEAST_LASER_TOKENS:
        return _laser(tape, tensors)
    if job.attention == "sparse":
        return _rain_fusion(tape, tensors, job, dense_tokens)
    if job.attention == "block-sparse":
        blocks = math.ceil(tokens / job.sparse_block)
        return _kernel(tape, "mindiesd::block_sparse_attention", tensors, _kept(blocks, job) / blocks)
    if job.attention == "8-bit":
        narrow = FP8 if tape.costs.chip.series == "A5" else "int8"
        rounded = [tape.apply("npu::npu_dynamic_quant", x, like=tape.empty(*x.shape, dtype=narrow)) for x in tensors]
        return _kernel(tape, "mindiesd::block_sparse_attention", rounded)
    return dense(tape, tensors)


def self_attention(tape: Tape, tensors: list[Tensor], job: Job, dense_tokens: int) -> Tensor:
    """Under Ulysses a device trades its tokens of all heads for all tokens of its heads, and back."""
    ranks, (batch, tokens, heads, size) = job.ulysses, tensors[0].shape
    if ranks == 1:
        return _chosen(tape, tensors, job, dense_tokens)
    own = heads // ranks
    tape.views(24)
    tensors = [tape.apply("clone", x.view(*x.shape, run=own * size)) for x in tensors]
    tensors = [tape.exchange("all_to_all", x, ranks).view(batch, tokens * ranks, own, size) for x in tensors]
    if batch > 1:
        tensors = [tape.apply("clone", x.view(*x.shape, run=own * size)) for x in tensors]
    output = tape.exchange("all_to_all", _by_heads(tape, _chosen(tape, tensors, job, dense_tokens)), ranks)
    return _by_heads(tape, output.view(batch, tokens, heads, size))

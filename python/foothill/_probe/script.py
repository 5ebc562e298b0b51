"""foothill's probe: tries its rules on this Ascend NPU, and times what its cost model needs.

It needs only torch and torch_npu, and a few minutes on idle devices. Give its result to `foothill calibrate` and
`foothill compare`. The result has the chip's name, versions, outcomes and times, and nothing else about this machine.
"""

import argparse
import functools
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence

import torch_npu

FORMAT = 1
PATIENCE_SECONDS = 600  # for each part
LEFT_OUT = {
    "could hang or fault the device": "stale-graph-tensor stream-deadlock ranks-disagree ranks-stalled "
    "hccl-shared-device blocking-in-capture blocking-beside-capture frozen-upload",
    "is of transfer_to_npu's Python, not of the device": "not-redirected path-* cuda-memory-figure cuda-setting "
    "cuda-branch imported-too-early cuda-package cuda-kernel recent-redirect",
    "is of a run without values": "skipped-branch out-of-memory",
    "strikes only by chance": "read-after-write write-after-read write-after-write memory-reuse missing-record-stream",
    "needs another package": "tile-* triton-* laser-* fp16-overflow head-count cached-tensor-changed "
    "block-cache-defect additive-mask unmasked-padding ignored-argument layout-argument shared-selection "
    "cache-out-of-step late-import dropped-parameter missed-pattern",
}

npu: Any = torch_npu
Json = dict[str, Any]
Trial = tuple[str, str, Callable[[], object]]  # a rule, what is tried, and that. A string that it gives is its outcome


def ones(*shape: int, dtype: torch.dtype = torch.float16) -> Tensor:
    return torch.ones(shape, dtype=dtype).to("npu")


def noise(*shape: int, dtype: torch.dtype = torch.float16) -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(dtype).to("npu")


def alike(one: Tensor, other: Tensor, tolerance: float = 1e-2) -> str:
    return "same" if torch.allclose(one.cpu().double(), other.cpu().double(), tolerance, tolerance) else "differs"


def dtype_trials() -> Iterator[Trial]:
    rows = functools.cache(lambda: torch.tensor([[0, 1, 2, 3]]).to("npu"))
    calls: dict[str, Callable[[Tensor], object]] = {
        **{
            name: getattr(torch, name)
            for name in ["abs", "exp", "erf", "tanh", "neg", "floor", "nonzero", "nan_to_num", "relu", "argmin"]
        },
        **{name: getattr(functional, name) for name in ("silu", "softplus")},
        "mm": lambda x: x.mm(x),
        "bmm": lambda x: x[None].bmm(x[None]),
        "dot": lambda x: x[0].dot(x[1]),
        "roll": lambda x: x.roll(1),
        "gather": lambda x: x.gather(1, rows()),
        "logsumexp": lambda x: x.logsumexp(0),
        "masked_fill": lambda x: x.masked_fill(rows() > 1, 0),
        "layer_norm": lambda x: functional.layer_norm(x, [4]),
        "repeat_interleave": lambda x: x.repeat_interleave(2, 0),
    }

    def attempt(call: Callable[[Tensor], object], dtype: str) -> object:
        return call(ones(4, 4, dtype=getattr(torch, dtype)))

    for name, dtype in itertools.product(calls, ("uint8", "int32", "int64", "bfloat16", "float64", "complex64")):
        yield "kernel-dtype", f"{name} of {dtype}", functools.partial(attempt, calls[name], dtype)
    yield "unlisted-dtype", "sigmoid of float64", functools.partial(attempt, torch.sigmoid, "float64")
    yield "unlisted-dtype", "sort of float64", functools.partial(attempt, torch.sort, "float64")


def attention_trials() -> Iterator[Trial]:
    def heads() -> Tensor:
        return noise(1, 2, 256, 64)

    def future() -> Tensor:
        return torch.ones(256, 256, dtype=torch.bool).triu(1).to("npu")

    def train(x: Tensor | None = None, **options: Any) -> Any:
        x = heads() if x is None else x
        return npu.npu_fusion_attention(x, x, x, 2, "BNSD", **{"scale": 0.125, **options})[0]

    def infer(query: Tensor, key: Tensor, **options: Any) -> Any:
        return npu.npu_fused_infer_attention_score(query, key, key, num_heads=2, input_layout="BNSD", **options)[0]

    def plain(**options: Any) -> Tensor:
        x = heads().cpu().float()
        return functional.scaled_dot_product_attention(x, x, x, **options)

    def replayed() -> str:
        query, key, lengths, graph = noise(1, 2, 1, 64), heads(), [256], npu.npu.NPUGraph()
        with npu.npu.graph(graph):
            output = infer(query, key, actual_seq_lengths_kv=lengths)
        lengths[0] = 16
        graph.replay()
        return alike(output, infer(query, key, actual_seq_lengths_kv=[256]))

    def stores_scores() -> str:
        x, mask = ones(1, 8, 1024, 64), ones(1024, 1024)
        npu.npu.reset_peak_memory_stats()
        before = npu.npu.memory_allocated()
        functional.scaled_dot_product_attention(x, x, x, mask)
        return "stores the scores" if npu.npu.max_memory_allocated() - before >= 16 << 20 else "fused"

    strided = functools.cache(lambda: noise(1, 2, 256, 128)[..., :64])
    yield "attention-dtype", "inference in float32", lambda: infer(heads().float(), heads().float())
    yield "attention-strides", "a strided key", lambda: infer(heads(), strided())
    yield "unlisted-strides", "a strided query", lambda: alike(infer(strided(), heads()), infer(strided() * 1, heads()))
    yield "attention-mask", "a mask of one row", lambda: train(atten_mask=future()[-1].view(1, 1, 1, -1))
    yield "mask-shape", "a small mask in sparse mode 2", lambda: train(atten_mask=future(), sparse_mode=2)
    yield "head-size", "heads of 1024", lambda: train(noise(1, 2, 16, 1024))
    yield "sparse-mode-without-mask", "against full attention", lambda: alike(train(sparse_mode=2), plain())
    yield "attention-scale", "against the usual", lambda: alike(infer(heads(), heads()), plain())
    yield "mask-polarity", "True hides", lambda: alike(train(atten_mask=future()), plain(is_causal=True))
    yield (
        "mask-outside-band",
        "against the mask alone",
        lambda: alike(train(atten_mask=future(), pre_tockens=1), plain(is_causal=True)),
    )
    yield "fully-hidden-row", "against zeros", lambda: alike(train(atten_mask=future() | True), torch.zeros(1))
    yield "frozen-lengths stale-lengths", "a replay against the captured lengths", replayed
    yield "unfused-attention", "a float mask", stores_scores


def cudas_attention() -> object:
    x = ones(1, 8, 2, 16, dtype=torch.float16)
    return torch.ops.aten._flash_attention_forward(x, x, x, None, None, 8, 8, 0.0, False, False)


def other_trials() -> Iterator[Trial]:
    def square() -> Tensor:
        return torch.eye(4).to("npu")

    def quantised(scale: torch.dtype) -> object:
        x = ones(16, 16, dtype=torch.int8)
        return npu.npu_quant_matmul(x, x, ones(16, dtype=scale), output_dtype=torch.float16)

    def convolved() -> str:
        image, weight = noise(1, 64, 8, 8, dtype=torch.float32), noise(16, 64, 3, 3, dtype=torch.float32)
        return alike(functional.conv2d(image, weight), functional.conv2d(image.cpu(), weight.cpu()), 1e-4)

    def reused() -> str:
        torch.full((1 << 16,), 7.0, device="npu")
        return "old values" if torch.empty(1 << 16, device="npu").cpu().any() else "zeros"

    def block_bytes() -> str:
        before, kept = npu.npu.memory_allocated(), torch.empty(512, dtype=torch.uint8, device="npu")
        return f"{npu.npu.memory_allocated() - before} bytes for {kept.numel()}"

    def under_autocast(call: Callable[[Tensor], Tensor]) -> str:
        with torch.autocast("npu", torch.float16):
            return str(call(ones(1, 2, 4, 4)).dtype)

    def reduced(tensor: Tensor, op: Any = dist.ReduceOp.SUM) -> None:
        if not dist.is_initialized():
            dist.init_process_group("hccl", store=dist.HashStore(), rank=0, world_size=1)
        dist.all_reduce(tensor, op)

    def overflowed(scaler: Any) -> str:
        weight = ones(4, dtype=torch.float32).requires_grad_()
        scaler.scale((weight * torch.inf).sum()).backward()
        scaler.step(torch.optim.AdamW([weight], fused=True))
        return "skips the step" if weight.isfinite().all() else "spoils the weights"

    def learns(norm: Callable[[Tensor, Tensor], Any]) -> str:
        gamma = ones(16).requires_grad_()
        norm(noise(4, 16), gamma)[0].sum().backward()
        return "no gradient" if gamma.grad is None else "a gradient"

    def spread() -> Tensor:
        return torch.linspace(-4, 4, 64).to("npu")

    double, single = functools.partial(ones, dtype=torch.float64), functools.partial(ones, dtype=torch.float32)
    layer: Any = torch.nn.Linear(2, 2)
    yield "too-many-dims", "an add in 9 dimensions", lambda: ones(2).view([1] * 8 + [2]) + 1
    yield "channels-last", "contiguous", lambda: ones(1, 2, 3, 3).contiguous(memory_format=torch.channels_last)
    yield "complex-index", "complex64", lambda: ones(4, dtype=torch.complex64)[ones(1, dtype=torch.int64)]
    yield "complex32-random", "randn", lambda: torch.randn(4, dtype=torch.complex32, device="npu")
    yield "unlisted-layout", "to_sparse_csr", lambda: square().to_sparse_csr()
    yield "argument-dtype", "a float16 scale in npu_quant_matmul", lambda: quantised(torch.float16)
    yield "argument-dtype", "npu_dynamic_quant of float32", lambda: npu.npu_dynamic_quant(square())
    yield (
        "argument-dtype",
        "npu_interleave_rope of float32",
        lambda: npu.npu_interleave_rope(*[single(1, 1, 1, 64)] * 3),
    )
    yield "missing-argument", "npu_rms_norm without gamma", lambda: npu.npu_rms_norm(ones(4, 4), None)
    yield "float64-cast", "double()", lambda: str(square().double().dtype)
    yield "hf32-convolution", "against the CPU", convolved
    yield (
        "approximate-gelu",
        "against the CPU",
        lambda: alike(functional.gelu(spread()), functional.gelu(spread().cpu()), 5e-5),
    )
    yield "padded-packing", "6 steps of 8", lambda: f"{len(pack_padded_sequence(ones(4, 2, 3), [4, 2]).data)} rows"
    yield "no-gradient", "npu_gemma_rms_norm", lambda: learns(npu.npu_gemma_rms_norm)
    yield "no-derivative", "npu_add_rms_norm", lambda: learns(lambda x, gamma: npu.npu_add_rms_norm(x, x, gamma))
    yield "small-floats", "npu_dynamic_mx_quant", lambda: npu.npu_dynamic_mx_quant(ones(4, 64))
    yield (
        "unlisted-argument",
        "a top k of 2000",
        lambda: npu.npu_top_k_top_p(ones(1, 2048), k=ones(1, dtype=torch.int32) * 2000),
    )
    yield (
        "attention-mask-dtype",
        "float32 on float16",
        lambda: functional.scaled_dot_product_attention(heads := ones(1, 2, 4, 16), heads, heads, single(4, 4)),
    )
    yield "no-device-capability", "get_device_capability", lambda: str(npu.npu.get_device_capability())
    yield "capability-needed", "properties' major", lambda: str(npu.npu.get_device_properties(0).major)
    yield "cuda-only", "properties' clock_rate", lambda: npu.npu.get_device_properties(0).clock_rate
    yield "cuda-not-transferred", "is_available", lambda: str(torch.cuda.is_available())
    yield "module-device", "a torch.device", lambda: layer.npu(torch.device("npu:0"))
    yield "fused-step-with-scaler", "AdamW", lambda: overflowed(npu.npu.amp.GradScaler())
    yield "fused-adamw-ignores-scaler", "an overflow", lambda: overflowed(torch.amp.GradScaler("npu"))
    yield (
        "cuda-scaler-state",
        "torch.amp's",
        lambda: npu.npu.amp.GradScaler().load_state_dict(torch.amp.GradScaler("npu").state_dict()),
    )
    yield "unwritten-memory", "a block that is used again", reused
    yield "cast-through-cpu", "float8", lambda: ones(4).to(torch.float8_e4m3fn).float()
    yield "float64-kernel", "conv2d", lambda: functional.conv2d(double(1, 1, 3, 3), double(1, 1, 3, 3))
    yield "unlisted-operator", "pdist", lambda: torch.pdist(square())
    yield "unsorted-topk", "topk", lambda: square().topk(2, sorted=False)
    yield "matmul-dims", "7 dimensions", lambda: ones(*[2] * 7) @ ones(*[2] * 7)
    yield "data-parallel", "on one device", lambda: torch.nn.DataParallel(torch.nn.Identity(), [0])(square())
    # Falling back is forbidden here, so one that would raises.
    for name in [
        "inverse",
        "cholesky",
        "det",
        "lgamma",
        "digamma",
        "isnan",
        "linalg.inv",
        "linalg.cholesky",
        "linalg.eigh",
        "special.entr",
    ]:
        call: Any = functools.reduce(getattr, name.split("."), torch)
        yield "cpu-fallback", name, functools.partial(lambda own: own(square()), call)
    yield "cpu-fallback", "huber_loss", lambda: functional.huber_loss(square(), square())
    yield "cpu-fallback", "isin", lambda: torch.isin(square(), square()[0])
    yield "autocast", "rms_norm", lambda: under_autocast(lambda x: functional.rms_norm(x, [4], x[0, 0, 0]))
    yield "autocast", "interpolate", lambda: under_autocast(lambda x: functional.interpolate(x, scale_factor=2))
    yield "autocast", "layer_norm", lambda: under_autocast(lambda x: functional.layer_norm(x, [4]))
    yield "allocator", "a small block", block_bytes
    yield "cuda-attention", "float16", cudas_attention
    yield "hccl-dtype", "float64", lambda: reduced(double(4))
    yield "hccl-bitwise", "BAND", lambda: reduced(ones(4, dtype=torch.int32), dist.ReduceOp.BAND)
    yield "hccl-strides", "a transposed tensor", lambda: reduced(ones(4, 8).T)


@functools.cache
def ballast() -> Tensor:
    return torch.zeros(8192, 8192, dtype=torch.float16, device="npu")


def keep_busy() -> None:
    """For some 15 ms, in which the host queues all that is to be timed."""
    for _ in range(4):
        ballast() @ ballast()


def microseconds(call: Callable[[int], object], count: int = 32) -> float:
    """On the device, for one call: the median of three rounds."""
    times = []
    for _ in range(4):
        start, end = (npu.npu.Event(enable_timing=True) for _ in range(2))
        keep_busy()
        start.record()
        for index in range(count):
            call(index)
        end.record()
        npu.npu.synchronize()
        times.append(start.elapsed_time(end) * 1e3 / count)
    return float(statistics.median(times[1:]))


def timed_trials() -> Iterator[Trial]:
    def core(call: Callable[[Tensor], object], dtype: torch.dtype) -> str:
        x = ones(64, dtype=dtype)
        return "slow" if microseconds(lambda _: call(x)) > 20 else "quick"

    def uploaded() -> str:
        keep_busy()
        torch.ones(4).to("npu", non_blocking=True)
        return "waits" if npu.npu.current_stream().query() else "goes on"

    calls: dict[str, Callable[[Tensor], object]] = {
        "add": lambda x: x + x,
        "cumsum": lambda x: x.cumsum(0, dtype=x.dtype),
        "pow": lambda x: x**3,
        "floor_divide": lambda x: x // 3,
        "sort": torch.sort,
    }
    for name, dtype in itertools.product(calls, ("int32", "int64", "float32", "float64")):
        rule = "ai-cpu-sort" if name == "sort" else "ai-cpu"
        yield rule, f"{name} of {dtype}", functools.partial(core, calls[name], getattr(torch, dtype))
    yield "unpinned-copy", "an upload", uploaded


TRIALS = {"rules": [*dtype_trials(), *attention_trials(), *other_trials()], "timed": list(timed_trials())}


def try_rules(part: str, start: int) -> Iterator[Json]:
    for rule, name, call in TRIALS[part][start:]:
        try:
            given = call()
            npu.npu.synchronize()
            found = {"outcome": given if isinstance(given, str) else "runs"}
        except Exception as error:
            found = {"outcome": "raises", "error": type(error).__name__}
        yield {"rule": rule, "trial": name, **found}


def timing(kind: str, call: Callable[..., Any], *inputs: Tensor, cold: Sequence[int] = (), **sizes: int) -> Json:
    """`cold` are the weights and caches among the inputs, which go round several copies so as not to be in L2."""
    count = min(32, 1 + (256 << 20) // sum(inputs[index].nbytes for index in cold)) if cold else 1
    copies = [[each.clone() if index in cold else each for index, each in enumerate(inputs)] for _ in range(count)]
    results = call(*inputs)
    outputs = [each for each in ([results] if isinstance(results, Tensor) else results) if isinstance(each, Tensor)]
    row: Json = {"type": kind, "sizes": {**sizes, "copies": count}}
    for side, tensors in (("input", inputs), ("output", outputs)):
        row[f"{side}_shapes"] = ";".join(",".join(map(str, each.shape)) for each in tensors)
        row[f"{side}_types"] = ";".join(str(each.dtype).removeprefix("torch.") for each in tensors)
    return row | {"duration_us": microseconds(lambda index: call(*copies[index % count]))}


def drawn(*shape: int, dtype: torch.dtype = torch.bfloat16) -> Tensor:
    return (torch.randn(shape, device="npu") * (1 if dtype.is_floating_point else 20)).to(dtype)


def vector_kernels(rows: int, width: int) -> Iterator[Json]:
    x, weight = drawn(rows, width), drawn(width)
    yield timing("Add", torch.add, x, x.clone())
    yield timing("Mul", torch.mul, x, x.clone())
    yield timing("Cast", Tensor.float, x)
    yield timing("Gelu", functional.gelu, x)
    yield timing("Swish", functional.silu, x)
    yield timing("SoftmaxV2", lambda own: own.softmax(-1), x)
    yield timing("ReduceSum", lambda own: own.sum(-1), x)
    yield timing("LayerNormV3", lambda own, w, b: torch.native_layer_norm(own, [width], w, b, 1e-5), x, weight, weight)
    yield timing("RmsNorm", npu.npu_rms_norm, x, weight)
    yield timing("SwiGlu", npu.npu_swiglu, x)
    yield timing("DynamicQuant", npu.npu_dynamic_quant, x)


def product_kernels(rows: int, depth: int, columns: int) -> Iterator[Json]:
    yield timing("MatMulV2", functional.linear, drawn(rows, depth), drawn(columns, depth), cold=[1])
    scale = torch.ones(columns, dtype=torch.bfloat16, device="npu")
    integers = drawn(rows, depth, dtype=torch.int8), drawn(depth, columns, dtype=torch.int8)
    quantised = functools.partial(npu.npu_quant_matmul, scale=scale, output_dtype=torch.bfloat16)
    yield timing("QuantBatchMatmulV3", quantised, *integers, cold=[1])


def time_kernels() -> Iterator[Json]:
    for rows, width in itertools.product((1, 64, 1024, 8192), (1024, 8192)):
        yield from vector_kernels(rows, width)
    for rows, weight in itertools.product(
        (1, 16, 128, 1024, 4096), ((1024, 1024), (4096, 4096), (4096, 14336), (14336, 4096))
    ):
        yield from product_kernels(rows, *weight)
    for rows in (256, 2048, 16384):
        ends = torch.arange(1, 9, device="npu") * (rows // 8)
        grouped = functools.partial(npu.npu_grouped_matmul, group_list=ends, split_item=2, group_type=0)
        call = functools.partial(lambda own, x, weight: own([x], [weight]), grouped)
        yield timing("GroupedMatmul", call, drawn(rows, 4096), drawn(8, 4096, 2048), cold=[1])
    for heads, length in itertools.product((8, 32), (256, 1024, 4096)):
        attend = functools.partial(npu.npu_fusion_attention, head_num=heads, input_layout="BNSD", scale=0.1)
        yield timing("FlashAttentionScore", attend, *(drawn(1, heads, length, 128) for _ in range(3)))
    for batch, length in itertools.product((1, 8, 32), (512, 4096)):
        options = {"num_heads": 32, "num_key_value_heads": 8, "input_layout": "BNSD", "scale": 0.1}
        decode = functools.partial(npu.npu_fused_infer_attention_score, **options)
        inputs = drawn(batch, 32, 1, 128), *(drawn(batch, 8, length, 128) for _ in range(2))
        sizes = {"batch": batch, "length": length, "heads": 32, "key_heads": 8, "head_size": 128}
        yield timing("FusedInferAttentionScore", decode, *inputs, cold=[1, 2], **sizes)


def time_host() -> Iterator[Json]:
    x, rounds = ones(16), []
    for _ in range(9):
        npu.npu.synchronize()
        start = time.perf_counter()
        for _ in range(500):
            x + x
        rounds.append((time.perf_counter() - start) / 500)
    pinned, target = torch.zeros(64 << 20, dtype=torch.uint8).pin_memory(), ones(32 << 20).view(torch.uint8)
    copying = microseconds(lambda _: target.copy_(pinned, non_blocking=True), 4)
    yield {"host_dispatch_seconds": statistics.median(rounds), "host_bytes_per_second": pinned.nbytes / copying * 1e6}


def collective_calls(part: Tensor, whole: Tensor) -> dict[str, tuple[Tensor, Callable[[int], object]]]:
    """With the input of each."""
    other = torch.zeros_like(whole)
    return {
        "hcom_allReduce": (whole, lambda _: dist.all_reduce(whole)),
        "hcom_allGather": (part, lambda _: dist.all_gather_into_tensor(whole, part)),
        "hcom_reduceScatter": (whole, lambda _: dist.reduce_scatter_tensor(part, whole)),
        "hcom_allToAll": (whole, lambda _: dist.all_to_all_single(other, whole)),
    }


def time_collectives(rank: int, ranks: int, store: str) -> Iterator[Json]:
    npu.npu.set_device(rank)
    dist.init_process_group("hccl", f"file://{store}", rank=rank, world_size=ranks)
    for elements in (1 << 10, 1 << 17, 1 << 20, 1 << 23):
        part, whole = (torch.zeros(size, dtype=torch.bfloat16, device="npu") for size in (elements, elements * ranks))
        for kind, (given, call) in collective_calls(part, whole).items():
            dist.barrier()
            sizes = {"message_bytes": given.nbytes, "ranks": ranks}
            yield {"type": kind, "sizes": sizes, "duration_us": microseconds(call, 8)}
    dist.destroy_process_group()


def describe() -> Iterator[Json]:
    yield {
        "device": npu.npu.get_device_name(),
        "devices": npu.npu.device_count(),
        "is_measurement": "foothill._device" not in sys.modules,
        "versions": {
            "torch": torch.__version__,
            "torch_npu": npu.__version__,
            "cann": getattr(torch.version, "cann", None),
        },
    }


PARTS: dict[str, Callable[..., Iterator[Json]]] = {
    "about": describe,
    "rules": functools.partial(try_rules, "rules"),
    "timed": functools.partial(try_rules, "timed"),
    "kernels": time_kernels,
    "host": time_host,
    "collectives": time_collectives,
}


def run_part(part: str, *calls: Sequence[object]) -> tuple[list[Json], str]:
    """In a process for each call, so that a crash loses little. Gives what the first found, and what went wrong."""
    # foothill need compute no values to predict times. A real device does not read that variable.
    variables = {"TORCH_NPU_FALLBACK_CPU_DISABLE": "1"} if part == "rules" else {"FOOTHILL_NO_VALUES": "1"}
    with tempfile.TemporaryDirectory() as folder, open(os.path.join(folder, "log"), "w+", errors="replace") as log:
        paths = [os.path.join(folder, str(index)) for index in range(len(calls))]
        commands = [
            [sys.executable, __file__, "--part", json.dumps([part, path, *call])]
            for path, call in zip(paths, calls, strict=True)
        ]
        children = [subprocess.Popen(each, env=os.environ | variables, stdout=log, stderr=log) for each in commands]
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline and set(statuses := [child.poll() for child in children]) in (
            {None},
            {None, 0},
        ):
            time.sleep(0.1)
        for child in children:
            child.kill()
            child.wait()
        with open(paths[0], "a+") as file:
            file.seek(0)
            found = [json.loads(line) for line in file if line.endswith("\n")]
        if set(statuses) == {0}:
            return found, ""
        log.seek(0)
        print(log.read()[-2000:], file=sys.stderr)
        return found, f"{part}: " + (f"exit status {next(filter(None, statuses))}" if any(statuses) else "timed out")


def probe(has_times: bool, ranks: int) -> Json:
    def gathered(part: str, *calls: Sequence[object]) -> list[Json]:
        print(f"probing: {part}", file=sys.stderr)
        found, problem = run_part(part, *calls)
        result["problems"] += [problem] * bool(problem)
        return found

    result: Json = {"format": FORMAT, "kind": "probe", "problems": []}
    about = gathered("about", [])
    if not about:
        sys.exit("there is no NPU to probe")
    result |= {**about[0], "left_out": LEFT_OUT, "rules": [], "kernels": [], "host": {}}
    for part, trials in TRIALS.items():
        found: list[Json] = []
        while len(found := found + gathered(part, [len(found)])) < len(trials):
            found.append({"rule": trials[len(found)][0], "trial": trials[len(found)][1], "outcome": "crashes"})
        result["rules"] += found
    if has_times:
        result["kernels"] += gathered("kernels", [])
        result["host"] = next(iter(gathered("host", [])), {})
        for count in sorted({min(each, ranks, result["devices"]) for each in (2, ranks)} - {1}):
            with tempfile.TemporaryDirectory() as folder:
                calls = [[rank, count, os.path.join(folder, "store")] for rank in range(count)]
                result["kernels"] += gathered("collectives", *calls)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", default="probe.json", help="the result, a file that must not exist yet")
    parser.add_argument(
        "--ranks", type=int, default=8, choices=range(1, 17), metavar="N", help="the most devices to use"
    )
    parser.add_argument("--rules-only", action="store_true", help="time nothing")
    parser.add_argument("--part", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.part:
        part, path, *arguments = options.part
        with open(path, "w", buffering=1) as file:
            for item in PARTS[part](*arguments):
                file.write(json.dumps(item) + "\n")
        return
    if os.path.exists(options.out) or not os.access(os.path.dirname(options.out) or ".", os.W_OK):
        parser.error(f"--out {options.out}: it exists already, or its folder cannot be written")
    result = probe(not options.rules_only, options.ranks)
    with open(options.out, "x") as file:
        json.dump(result, file, indent=1)
    print(f"{options.out}: {len(result['rules'])} trials and {len(result['kernels'])} timings on {result['device']}")
    for problem in result["problems"]:
        print(f"cut short, {problem}")
    if not result["is_measurement"]:
        print("This was foothill's virtual NPU, so the result is no measurement.")


if __name__ == "__main__":
    main()

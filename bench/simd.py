"""foothill's kernels against PyTorch's own on the CPU, and against peaks measured in the same run.

Name sections to run only those: attention, memory, decode, matmul, quantised.
"""

import functools
import re
import subprocess
import sys
from pathlib import Path

import torch
from machine import describe_cpu
from quantised import quantised
from timing import best, row, table
from torch.nn import functional

import torch_npu
from foothill import _core

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
SIZE = 128


def attend(tensors, causal=False):
    return lambda: functional.scaled_dot_product_attention(*tensors, is_causal=causal)


def on_two_threads(work):
    torch.set_num_threads(2)
    work()
    torch.set_num_threads(1)


def attention():
    table("sequence", *(f"{name}: against PyTorch, share of peak" for name in DTYPES), "causal / full", "two threads")
    for length in (256, 1024, 2048, 8192):
        heads, cells = max(1, 4096 // length), []
        for dtype in DTYPES.values():
            on_cpu = [torch.randn(1, heads, length, SIZE).to(dtype) for _ in range(3)]
            on_device = [tensor.npu() for tensor in on_cpu]
            # As many multiply-adds on registers alone: a burst would catch a clock that no long run gets.
            spin = functools.partial(_core.spin, 4 * heads * length**2 * SIZE // _core.spin(1))
            ours, theirs, spun = best(attend(on_device), attend(on_cpu), spin, seconds=2.5)
            cells.append(f"{theirs / ours:.2f}x, {spun / ours:.0%}")
        full = attend(on_device)
        ours, causal, shared = best(full, attend(on_device, True), functools.partial(on_two_threads, full), seconds=2.5)
        row(length, *cells, f"{causal / ours:.2f}", f"{ours / shared:.2f}x")


def decode():
    """The limit is the slower of two loops: as many multiply-adds on registers alone, and a read of as many bytes."""
    context, block = 4096, 128
    memory = torch.ones(2**27).numpy()
    table("bf16 decode", "query heads", "key heads", "GB/s", "GFLOP/s", "bound by", "share of that limit")

    def measure(name, batch, heads, key_heads, size, rope):
        blocks = batch * context // block

        def cache(width):
            return torch.randn(block, key_heads * width).bfloat16().npu().repeat(blocks, 1, 1)

        def query(width):
            return torch.randn(batch, 1, heads * width).bfloat16().npu()

        key = cache(size)
        value, ropes = (key, {"query_rope": query(rope), "key_rope": cache(rope)}) if rope else (cache(size), {})
        step = functools.partial(
            torch_npu.npu_fused_infer_attention_score,
            query(size),
            key,
            value,
            block_table=torch.randperm(blocks).view(batch, -1).int().npu(),
            block_size=block,
            actual_seq_lengths_kv=[context] * batch,
            num_heads=heads,
            num_key_value_heads=key_heads,
            scale=(size + rope) ** -0.5,
            **ropes,
        )
        read = key.nbytes + ropes.get("key_rope", value).nbytes
        flops = 2 * batch * context * heads * (2 * size + rope)
        spin = functools.partial(_core.spin, flops // _core.spin(1))
        ours, spun, streamed = best(step, spin, lambda: _core.stream(memory), seconds=3)
        limit, bound = max((spun, "arithmetic"), (streamed * read / memory.nbytes, "memory"))
        row(
            name,
            heads,
            key_heads,
            f"{read / ours / 1e9:.1f}",
            f"{flops / ours / 1e9:.0f}",
            bound,
            f"{limit / ours:.0%}",
        )

    for heads in (8, 32, 64):
        measure("paged", 32, heads, 8, SIZE, 0)
    measure("paged", 128, 8, 1, SIZE, 0)
    for heads in (16, 32, 64, 128):
        measure("latent", 32, heads, 1, 512, 64)


def matmul():
    table("linear: rows x depth x columns", "bf16 against PyTorch's fp32", "fp16", "int8")
    for rows, depth, columns in (
        (1, 4096, 4096),
        (16, 4096, 4096),
        (128, 2048, 2048),
        (512, 512, 512),
        (2048, 2048, 2048),
    ):
        x, weight = torch.randn(rows, depth), torch.randn(columns, depth)
        pairs = [(x.to(dtype).npu(), weight.to(dtype).npu().T) for dtype in (torch.bfloat16, torch.float16, torch.int8)]
        ours = [functools.partial(torch.mm if a.is_floating_point() else torch._int_mm, a, b) for a, b in pairs]
        theirs, *times = best(functools.partial(torch.mm, x, weight.T), *ours)
        row(f"{rows} x {depth} x {columns}", *(f"{theirs / each:.2f}x" for each in times))


def resident_bytes(field):
    """Not getrusage, whose peak a process inherits from its parent."""
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def long_attention():
    """In a process of its own, whose peak memory nothing else has raised."""
    attend([torch.ones(1, 1, 512, SIZE, dtype=torch.float16, device="npu")] * 3)()
    before = resident_bytes("VmRSS")
    tensors = [torch.ones(1, 1, 32768, SIZE, dtype=torch.float16, device="npu") for _ in range(3)]
    attend(tensors, True)()
    used = resident_bytes("VmHWM") - before
    print(f"\nAttention over 32,768 tokens: {used / (4 * tensors[0].nbytes):.2f}x the memory of its inputs and output.")


def memory():
    subprocess.run([sys.executable, __file__, "long"], check=True)


def main(names):
    sections = {section.__name__: section for section in (attention, memory, decode, matmul, quantised)}
    if unknown := set(names) - sections.keys():
        sys.exit(f"no section {unknown.pop()}; there are {', '.join(sections)}")
    torch.set_num_threads(1)
    peak = _core.spin(3_000_000) / best(lambda: _core.spin(3_000_000))[0]
    print(f"{describe_cpu()}; kernels {_core.instruction_set()}; fp32 multiply-add peak {peak / 1e9:.0f} GFLOP/s")
    for name in names or sections:
        sections[name]()


if __name__ == "__main__":
    long_attention() if sys.argv[1:] == ["long"] else main(sys.argv[1:])

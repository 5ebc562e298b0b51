"""Tile kernels against eager PyTorch on the CPU, in the same run."""

import statistics
import sys
import time
import warnings
from pathlib import Path

import torch
from machine import describe_cpu

import pypto
from pypto import DYNAMIC, STATIC, Tensor

sys.path.insert(0, str(Path(__file__).parent.parent / "examples/tile"))
import norm_rotary
import paged_attention
import softmax


@pypto.jit
def rms_norm(x: Tensor([DYNAMIC, STATIC]), weight: Tensor(), out: Tensor([DYNAMIC, STATIC])):
    pypto.set_vec_tile_shapes(2, x.shape[1])
    for first in pypto.loop(0, x.shape[0], 128):
        out[first:, :] = pypto.rms_norm(x[first : first + 128], weight)


@pypto.jit
def matmul(a: Tensor(), b: Tensor(), out: Tensor()):
    pypto.set_cube_tile_shapes([128, 128], [64, 256], [256, 256])
    out[:] = a @ b


@pypto.jit
def add(a: Tensor(), b: Tensor(), out: Tensor(), rows, columns):
    pypto.set_vec_tile_shapes(rows, columns)
    out[:] = a + b


@pypto.jit
def add_by_rows(a: Tensor([DYNAMIC, STATIC]), out: Tensor([DYNAMIC, STATIC])):
    pypto.set_vec_tile_shapes(1, 8)
    for row in pypto.loop(a.shape[0]):
        out[row:, :] = a[row : row + 1] + 1.0


def seconds(function, repeats=1):
    start = time.perf_counter()
    for _ in range(repeats):
        function()
    return (time.perf_counter() - start) / repeats


def compare(name, kernel, given, peer, rounds=7):
    """The two take turns, so that both meet the same machine."""
    expected = peer(*given)
    tensors = [*(tensor.npu() for tensor in given), torch.empty_like(expected, device="npu")]
    first = seconds(lambda: kernel(*tensors))
    compiling = pypto.pypto_impl.GetCompilerMonitorTotalElapsed()
    torch.testing.assert_close(tensors[-1].cpu(), expected, rtol=0.02, atol=0.02)
    turns = [(seconds(lambda: kernel(*tensors)), seconds(lambda: peer(*given))) for _ in range(rounds)]
    ours, theirs = (min(times) for times in zip(*turns, strict=True))
    figures = [f"{1e3 * each:.1f}" for each in (ours, theirs)] + [f"{ours / theirs:.2f}"]
    print("|", " | ".join([name, *figures, f"{1e3 * compiling:.0f}", f"{1e3 * first:.0f}"]), "|", flush=True)


def kernels():
    print("| kernel | tile, ms | PyTorch, ms | ratio | compiling, ms | first call, ms |\n" + "|---" * 6 + "|")
    for dtype in (torch.float32, torch.bfloat16):
        kind = str(dtype).removeprefix("torch.")
        for rows, width in ((4096, 1024), (4096, 4096)):
            x, weight = torch.randn(rows, width).to(dtype), torch.rand(width).to(dtype)
            compare(f"softmax {rows} x {width}, {kind}", softmax.softmax, [x], lambda x: x.softmax(-1))
        compare(f"RMSNorm 4096 x 4096, {kind}", rms_norm, [x, weight], lambda x, w: torch.rms_norm(x, w.shape, w, 1e-6))
    compare(
        "RMSNorm and rotary 2048 x 32 x 128, bfloat16",
        norm_rotary.norm_rotary,
        norm_rotary.inputs(2048, 32),
        norm_rotary.reference,
    )
    compare("matmul 2048^3, float32", matmul, list(torch.randn(2, 2048, 2048)), torch.matmul, rounds=3)
    lengths = [2048, 1500, 777, 1024]
    for rows, dtype in ((16, torch.float32), (128, torch.float32), (128, torch.float16)):
        name = f"paged attention, {rows} queries a head, {str(dtype).removeprefix('torch.')}"
        given = paged_attention.inputs(lengths, heads=4, rows=rows, dtype=dtype)
        compare(name, paged_attention.paged_attention, given, paged_attention.reference)


def overheads():
    small = [torch.ones(64, 64, dtype=torch.int32).npu() for _ in range(3)]
    add(*small, 32, 32)
    launch = statistics.median(seconds(lambda: add(*small, 32, 32), 1000) for _ in range(9))
    print(f"\na cached launch of a 64 x 64 addition: {1e6 * launch:.1f} us")

    wide = [torch.ones(1024, 8192).npu() for _ in range(3)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pypto.error.KernelWarning)  # the tile is small on purpose
        add(*wide, 1, 8)
    tall = [torch.ones(1 << 20, 8).npu() for _ in range(2)]
    add_by_rows(*tall)
    for kernel, shape in ((add, "one operation"), (add_by_rows, "as many iterations")):
        print(f"scheduling {kernel.schedule()['tasks']} tasks of {shape}: {seconds(kernel.schedule):.2f} s")


if __name__ == "__main__":
    print(describe_cpu(), end="\n\n")
    kernels()
    overheads()

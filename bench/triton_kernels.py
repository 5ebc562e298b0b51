"""Triton kernels, with every check on, against eager PyTorch on the CPU in the same run."""

import torch
import triton
import triton.language as tl
from machine import describe_cpu
from timing import best, row, table

import pypto
import torch_npu  # noqa: F401
from foothill import _device


@triton.jit
def swiglu(gate, value, out, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(gate + at).to(tl.float32)
    tl.store(out + at, x * tl.sigmoid(x) * tl.load(value + at))


@triton.jit
def log_softmax(x, out, WIDTH: tl.constexpr):
    at = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    logits = tl.load(x + at).to(tl.float32)
    logits -= tl.max(logits, 0)
    tl.store(out + at, logits - tl.log(tl.sum(tl.exp(logits), 0)))


@triton.jit
def linear(x, weight, out, SIDE: tl.constexpr):
    left = tl.make_block_ptr(x, (SIDE, SIDE), (SIDE, 1), (tl.program_id(0) * 128, 0), (128, 256), (1, 0))
    right = tl.make_block_ptr(weight, (SIDE, SIDE), (1, SIDE), (0, tl.program_id(1) * 128), (256, 128), (0, 1))
    total = tl.zeros((128, 128), tl.float32)
    for _ in range(SIDE // 256):
        total = tl.dot(tl.load(left), tl.load(right), total)
        left, right = left.advance((0, 256)), right.advance((256, 0))
    corner = tl.program_id(0) * 128, tl.program_id(1) * 128
    tl.store(
        tl.make_block_ptr(out, (SIDE, SIDE), (SIDE, 1), corner, (128, 128), (1, 0)), total.to(out.dtype.element_ty)
    )


@pypto.jit
def tile_add(x: pypto.Tensor(), y: pypto.Tensor(), out: pypto.Tensor()):
    pypto.set_vec_tile_shapes(8, 8)
    out[:] = x + y


def share(kernel, grid, eager, inputs, size):
    there = [each.npu() for each in inputs]
    out = torch.empty_like(there[0])
    ours, theirs = best(lambda: kernel[grid](*there, out, size), lambda: eager(*inputs))
    torch.testing.assert_close(out.cpu(), eager(*inputs), atol=0.3, rtol=0.02)
    return f"{ours / theirs:.2f}"


def main():
    print(describe_cpu())
    torch.set_num_threads(1)
    _device.observer.check()
    table("kernel, 1024 x 1024", "fp32", "bf16")
    pairs = [list(torch.randn(2, 1024, 1024).to(dtype)) for dtype in (torch.float32, torch.bfloat16)]
    row("SwiGLU", *(share(swiglu, (256,), lambda x, y: torch.nn.functional.silu(x) * y, pair, 4096) for pair in pairs))
    row("log softmax", *(share(log_softmax, (1024,), lambda x: x.log_softmax(1), pair[:1], 1024) for pair in pairs))
    row("linear", *(share(linear, (8, 8), torch.nn.functional.linear, pair, 1024) for pair in pairs))
    small = [torch.ones(8, 8, device="npu") for _ in range(3)]
    ours, tile = best(lambda: swiglu[(1,)](*small, 64), lambda: tile_add(*small))
    print(f"\na cached launch: {1e6 * ours:.1f} us, and {ours / tile:.2f} times a tile kernel's")


if __name__ == "__main__":
    main()

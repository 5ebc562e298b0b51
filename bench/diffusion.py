"""Laser attention against PyTorch's own attention on the CPU, and sparse attention against dense."""

import functools

import torch
from machine import describe_cpu
from simd import attend, best, row, table

import mindiesd
from foothill import _core

SIZE, BLOCK = 128, 128
SPARSITY = 0.8

ops = torch.ops.mindiesd


def laser():
    table("fp16 attention", "laser", "PyTorch", "ratio")
    for shape in ((2, 8, 256, SIZE), (1, 2, 2048, SIZE)):
        on_cpu = [torch.randn(shape).half() for _ in range(3)]
        on_device = [tensor.npu() for tensor in on_cpu]
        work = functools.partial(ops.la, *on_device, scale_value=SIZE**-0.5, head_num=shape[1])
        ours, theirs = best(work, attend(on_cpu), seconds=2)
        row(list(shape), f"{ours * 1e3:.1f} ms", f"{theirs * 1e3:.1f} ms", f"{theirs / ours:.2f}x")


def sparse(video=(32, 16, 16)):
    tokens = video[0] * video[1] * video[2]
    qkv = [torch.randn(1, 1, tokens, SIZE).half().npu() for _ in range(3)]
    blocks = tokens // BLOCK
    mask = (torch.rand(1, 1, blocks, blocks).argsort() < round(blocks * (1 - SPARSITY))).char().npu()
    whole = functools.partial(mindiesd.sparse_attention, *qkv, sparsity=SPARSITY, latent_shape_q=video)
    works = {
        "`block_sparse_attention`": lambda: ops.block_sparse_attention(*qkv, mask, scale_value=SIZE**-0.5),
        "`sparse_attention`, `rf_v2`, with its choice of blocks": lambda: whole(sparse_type="rf_v2"),
        "`sparse_attention`, `ada_bsa`, with its estimate": lambda: whole(sparse_type="ada_bsa"),
    }
    dense, *times = best(lambda: mindiesd.sparse_attention(*qkv), *works.values(), seconds=8)
    table(f"{SPARSITY:.0%} sparsity at {tokens:,} tokens", "sparse", "dense", "ratio")
    for name, seconds in zip(works, times, strict=True):
        row(name, f"{seconds * 1e3:.0f} ms", f"{dense * 1e3:.0f} ms", f"{dense / seconds:.2f}x")


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    print(f"{describe_cpu()}; kernels {_core.instruction_set()}")
    laser()
    sparse()

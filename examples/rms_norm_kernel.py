"""A Triton kernel written for a GPU, which overflows an NPU's unified buffer, and the same kernel made to fit."""

import sys

import torch
import triton
import triton.language as tl

import torch_npu  # noqa: F401


@triton.jit
def for_gpu(x, gain, out, width, BLOCK: tl.constexpr):
    """One program for each row, and the whole row in one block."""
    column = tl.arange(0, BLOCK)
    at = tl.program_id(0) * width + column
    row = tl.load(x + at, column < width, 0.0).to(tl.float32)
    weight = tl.load(gain + column, column < width, 0.0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(row * row, 0) / width + 1e-6)
    tl.store(out + at, row * scale * weight, column < width)


@triton.autotune([triton.Config({"BLOCK": size}) for size in (512, 2048, 8192, 32768)], key=["width"])
@triton.jit
def for_npu(x, gain, out, rows, width, BLOCK: tl.constexpr):
    """One program for each core, and each row in blocks."""
    for number in range(tl.program_id(0), rows, tl.num_programs(0)):
        squares = 0.0
        for start in range(0, width, BLOCK):
            column = start + tl.arange(0, BLOCK)
            part = tl.load(x + number * width + column, column < width, 0.0).to(tl.float32)
            squares += tl.sum(part * part, 0)
        scale = tl.rsqrt(squares / width + 1e-6)
        for start in range(0, width, BLOCK):
            column = start + tl.arange(0, BLOCK)
            part = tl.load(x + number * width + column, column < width).to(tl.float32)
            weight = tl.load(gain + column, column < width).to(tl.float32)
            tl.store(out + number * width + column, part * scale * weight, column < width)


rows, width = 256, 16384
x, gain = (torch.randn(shape, dtype=torch.bfloat16, device="npu") for shape in ((rows, width), width))
out = torch.empty_like(x)
if "--ported" in sys.argv:
    cores = triton.runtime.driver.active.utils.get_device_properties(x.device.index)["num_vectorcore"]
    for_npu[(cores,)](x, gain, out, rows, width)
    print("autotune chose", for_npu.best_config.kwargs)
else:
    for_gpu[(rows,)](x, gain, out, width, triton.next_power_of_2(width))
expected = torch.nn.functional.rms_norm(x.cpu().float(), [width], gain.cpu().float(), 1e-6)
torch.testing.assert_close(out.cpu(), expected.bfloat16())
print("the values are right")
